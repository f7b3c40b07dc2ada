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

function showSteps({ importCounts, steps, totals }, find) {
  const [, before, after] = totals[0];
  const [allNodes, [importStep, importChange], ...uncounted] = importCounts;
  const totalRow = (label, count) =>
    html("tr", { class: "total" }, html("td", {}, label), html("td", {}), numberCell(count));
  const uncountedRow = ([label, change]) =>
    html("tr", {}, html("td", {}, label), html("td", {}), changeCell(change));
  const stepRow = ({ name, help = "", rewrites, operators }) =>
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
    );
  const importRow = stepRow({ name: importStep, operators: importChange });
  byId("steps").append(
    html("tbody", {}, totalRow(...allNodes), importRow, uncounted.map(uncountedRow)),
    html(
      "tbody",
      {},
      totalRow("Operators before", before),
      steps.map(stepRow),
      totalRow("Operators after", after),
    ),
  );
}

/** The text, in which each quoted name of a node is a link to it. */
function withLinks(text, { nodeNamed, goTo }) {
  return text.split(/(?<=')([^'\s]+)(?=')/).map((part, place) => {
    const node = place % 2 === 1 && nodeNamed(part);
    return node ? link(() => goTo(node), part) : part;
  });
}

function showVerdict({ verification }, actions) {
  const [matches, text] = verification ?? [
    null,
    "Convert with --verify to compare with TensorFlow.",
  ];
  byId("verification").append(...withLinks(text, actions));
  byId("verdict").textContent =
    matches === null ? "not verified" : matches ? "matches TensorFlow" : "differs from TensorFlow";
  byId("verdict").className = matches === null ? "" : matches ? "good" : "bad";
}

/** `actions` can `find` by a query, look up the `nodeNamed`, and `goTo` it. */
function showSummary(data, actions) {
  const { find } = actions;
  document.title = `${data.title} – moco report`;
  byId("title").textContent = data.title;
  const totals = data.totals.map(([name, ...counts]) =>
    html("tr", {}, html("td", {}, name), counts.map(numberCell)),
  );
  byId("totals").append(html("tbody", {}, totals));
  showSteps(data, find);
  showVerdict(data, actions);
  byId("calibrated").hidden = data.calibration === null;
  byId("calibration").append(...withLinks(data.calibration ?? "", actions));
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
