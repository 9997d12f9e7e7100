// The section around the timeline: which trace, what is marked in it, and its figures.

const timeline = new Timeline(byId("timeline"));
const CONTEXT_IN_RUNS = 20; // A link to an op shows a stretch this many times its length.

// An op's whole name, or a whole `file:line`, finds just that. Other text finds names, types and lines that hold it.
function slicesMatching({ slices, strings }, search) {
  const flags = (isMatch, columns) => {
    const matches = strings.map(isMatch);
    return indexesOf(slices.name).map((index) => columns.some((column) => matches[slices[column][index]]));
  };
  const named = flags((text) => text === search, ["name"]);
  const ops = named.map((isNamed, index) => isNamed && strings[slices.phase[index]] !== "copy");
  const onLine = flags((text) => shortSource(text) === search, ["source"]), wanted = search.toLowerCase();
  return [ops, named, onLine].find((found) => found.includes(true)) ?? flags((text) => text.toLowerCase().includes(wanted), ["name", "type", "source"]);
}

function windowAround(detail, search) {
  const { start_us, duration_us } = detail.slices, marked = slicesMatching(detail, search);
  const found = indexesOf(marked).filter((index) => marked[index]);
  if (!found.length) return {};
  const firstUs = start_us[found[0]], lastUs = found.reduce((endUs, index) => Math.max(endUs, start_us[index] + duration_us[index]), 0);
  const span = CONTEXT_IN_RUNS * Math.max(1, lastUs - firstUs);
  return span < detail.wall_us ? { from: Math.max(0, (firstUs + lastUs - span) / 2), span } : {};
}

const timelineLink = (detail, search) =>
  viewLink({ search, from: 0, span: null, finding: null, critical: 0, at: "step" }, search, () => windowAround(detail, search));

function showStep(detail, allocator) {
  const fact = (name, value) => element("span", {}, `${name} `, element("b", {}, value));
  const path = detail.critical_path_us === null ? `unknown (${detail.critical_path_unknown})` : formatUs(detail.critical_path_us);
  byId("trace").value = view.trace;
  byId("step-facts").replaceChildren(
    fact("This step", formatUs(detail.wall_us)), fact("Critical path", path), fact("Covered by no op", formatUs(detail.uncovered_us)),
    ...detail.devices.map(({ name, busy_share }) => fact(name, busy_share === null ? "use unknown" : `${formatShare(busy_share)} busy`)),
  );
  const phases = [...new Set(detail.slices.phase)].map((phase) => detail.strings[phase]);
  byId("phases").replaceChildren(...phases.map((phase) => legendItem(PHASE_COLOURS[phase], phase)));
  if (detail.critical_path_us !== null) byId("phases").append(legendItem("--critical", "critical path"));
  byId("only-critical").disabled = detail.critical_path_us === null;
  byId("warnings").replaceChildren(...detail.warnings.map((text) => element("li", {}, text)));
  setOptions(byId("allocator"), detail.allocators.map((each) => each.label), detail.allocators.indexOf(allocator));
}

function showMarks(detail, allocator) {
  const search = view.search.trim(), evidence = detail.evidence[view.finding];
  const marked = search ? slicesMatching(detail, search) : evidence?.includes(1) ? evidence : null;
  byId("search").value = view.search;
  byId("only-critical").checked = view.critical;
  byId("marks").hidden = !marked;
  if (marked) {
    const what = search ? `“${search}”` : `the evidence for “${findingTitle(chosenFinding())}”`;
    byId("marks-text").textContent = `${plural(marked.filter(Boolean).length, "bar")} marked: ${what}`;
  }
  timeline.show(detail, allocator, marked);
}

function bindStep() {
  fill(byId("trace"), {}, report.points.filter((point) => point.trace in report.details).map((point) => {
    const name = capitalised(stepName(point));
    return element("option", { value: point.trace }, report.groups.length > 1 ? `${name}, ${report.groups[point.group].label}` : name);
  }));
  listen("trace", "change", (select) => selectTrace(Number(select.value)));
  listen("allocator", "change", (select) => changeView({ allocator: select.selectedOptions[0].textContent }));
  listen("search", "input", (box) => changeView({ search: box.value, finding: null }, { isGradual: true }));
  listen("only-critical", "change", (box) => changeView({ critical: Number(box.checked) }));
  listen("zoom-in", "click", () => timeline.zoom(0.5));
  listen("zoom-out", "click", () => timeline.zoom(2));
  listen("zoom-reset", "click", () => changeView({ from: 0, span: null }));
  listen("next-mark", "click", () => timeline.focusSlice(1));
  listen("previous-mark", "click", () => timeline.focusSlice(-1));
  listen("clear-marks", "click", () => changeView({ search: "", finding: null }));
  for (const type of ["mouseleave", "focusout"]) listen("marks", type, hideTooltip);
}
