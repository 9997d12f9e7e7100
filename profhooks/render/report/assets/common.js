// Text from a trace only ever reaches the page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const indexesOf = (column) => column.map((_, index) => index);
const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child));
  return node;
}

const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svgElement = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A round step that cuts `span` into at most `count` parts.
function tickStep(span, count, isBytes) {
  const least = Math.max(1, span / Math.max(1, count));
  if (isBytes) return 2 ** Math.ceil(Math.log2(least));
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10].find((factor) => decade * factor >= least);
}

// How many of the ascending `values` are at most `limit`.
function countUpTo(values, limit) {
  let low = 0;
  for (let high = values.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

const breakableAtSlashes = (text) => text.split(/(?<=\/)/).flatMap((part, at) => [at > 0 && element("wbr"), part]);
const legendItem = (colour, label) => element("span", {}, element("i", { style: `background:var(${colour})` }), label);

function showTooltip(lines, x, y) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines.filter((line) => line).map((line) => element("div", {}, line)));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  tooltip.style.left = `${Math.max(4, Math.min(x + 14, innerWidth - width - 20))}px`;
  tooltip.style.top = `${y + height + 24 > innerHeight ? y - height - 10 : y + 18}px`;
}

const hideTooltip = () => (byId("tooltip").hidden = true);

function showTooltipAt(lines, node) {
  const box = node.getBoundingClientRect();
  showTooltip(lines, box.left, box.top + 10);
}

const hoverListeners = (lines) => ({ onmousemove: (event) => showTooltip(lines, event.clientX, event.clientY), onmouseleave: hideTooltip });
const listen = (id, type, action) => byId(id).addEventListener(type, (event) => action(event.target));

function setOptions(select, labels, chosen) {
  select.replaceChildren(...labels.map((label, value) => element("option", { value }, label)));
  Object.assign(select, { value: chosen, hidden: labels.length < 2 });
}
