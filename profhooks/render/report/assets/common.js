// Text from a trace only ever reaches the page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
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

// Python rounds ties to even, and the page must print what the commands print.
function fixed(value, digits) {
  const scaled = value * 10 ** digits;
  const isTie = Number.isInteger(value * 2 ** (digits + 1)) && Math.abs(scaled % 1) === 0.5;
  return (isTie ? (2 * Math.round(scaled / 2)) / 10 ** digits : value).toFixed(digits);
}

const formatter = (units, digits, smallest) => (value) => {
  if (value === null || value === undefined) return "unknown";
  const unit = units.find(([, size]) => Math.abs(value) >= size);
  return unit ? `${fixed(value / unit[1], digits)} ${unit[0]}` : `${fixed(value, 0)} ${smallest}`;
};
const formatBytes = formatter([["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]], 1, "B");
const formatUs = formatter([["s", 1e6], ["ms", 1e3]], 2, "µs");
const formatCount = formatter([["T", 1e12], ["G", 1e9], ["M", 1e6], ["k", 1e3]], 1, "");
const formatShare = (share) => (share === null ? "unknown" : `${fixed(100 * share, 0)}%`);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const shortSource = (source) => source.split(/[\\/]/).pop();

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

// Listeners that show `lines` for the mouse and the keyboard alike.
function tooltipListeners(lines) {
  const onfocus = (event) => {
    const box = event.target.getBoundingClientRect();
    showTooltip(lines, box.left, box.top + 10);
  };
  const onmousemove = (event) => showTooltip(lines, event.clientX, event.clientY);
  return { onfocus, onmousemove, onmouseleave: hideTooltip, onblur: hideTooltip };
}
