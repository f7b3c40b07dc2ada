// The totals, what each step did to the number of operators, and the verdict.

const BRIEFLY = { notation: "compact", maximumSignificantDigits: 4 };

const numberCell = (number) =>
  html(
    "td",
    { title: number.toLocaleString("en") },
    number.toLocaleString("en", number >= 1e6 ? BRIEFLY : {}),
  );

const changeCell = (change) =>
  html("td", {}, change.toLocaleString("en", { signDisplay: "exceptZero" }).replace("-", "−"));

function showSteps({ steps, totals }, find) {
  const [, before, after] = totals[0];
  const total = (label, count) =>
    html("tr", { class: "total" }, html("td", {}, label), html("td", {}), numberCell(count));
  const rows = steps.map(({ name, help, rewrites, operators }) =>
    html(
      "tr",
      {},
      html(
        "td",
        { title: help },
        link(() => find(`step=${name}`), name),
      ),
      rewrites ? numberCell(rewrites) : html("td", {}),
      changeCell(operators),
    ),
  );
  byId("steps").append(html("tbody", {}, total("Imported", before), rows, total("Result", after)));
}

function showVerdict({ verification }) {
  const [matches, text] = verification ?? [
    null,
    "Convert with --verify to compare with TensorFlow.",
  ];
  byId("verification").textContent = text;
  byId("verdict").textContent =
    matches === null ? "not verified" : matches ? "matches TensorFlow" : "differs from TensorFlow";
  byId("verdict").className = matches === null ? "" : matches ? "good" : "bad";
}

/** `find` runs a search. */
function showSummary(data, find) {
  document.title = `${data.title} – moco report`;
  byId("title").textContent = data.title;
  const totals = data.totals.map(([name, ...counts]) =>
    html("tr", {}, html("td", {}, name), counts.map(numberCell)),
  );
  byId("totals").append(html("tbody", {}, totals));
  showSteps(data, find);
  showVerdict(data);
  byId("calibrated").hidden = data.calibration === null;
  byId("calibration").textContent = data.calibration;
  for (const side of ["before", "after"]) {
    const row = ([op, count]) =>
      html(
        "tr",
        {},
        html(
          "td",
          {},
          link(() => find(`op=${op}`), op),
        ),
        numberCell(count),
      );
    byId(`${side}-ops`).append(html("tbody", {}, data[side].ops.map(row)));
  }
}
