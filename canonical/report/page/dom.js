// Builds elements. Names from the model reach the page only as text nodes and attribute values.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const link = (onclick, ...children) => html("button", { class: "link", onclick }, ...children);

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const clamp = (number, low, high) => Math.min(Math.max(number, low), high);

const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

const largest = (numbers, floor = -Infinity) => numbers.reduce((a, b) => Math.max(a, b), floor);

const smallest = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);

/** The first of the items for which `cost` is least. */
function cheapest(items, cost) {
  const costs = items.map(cost);
  return items[costs.indexOf(smallest(costs))];
}

/** The map's value for the key, which `make` supplies the first time. */
function entryOf(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}
