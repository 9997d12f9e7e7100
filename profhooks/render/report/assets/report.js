// Puts the page together, and keeps its parts on the same trace.

const report = JSON.parse(byId("data").textContent);
const state = { trace: null, detail: null, allocator: null, flameOfMemory: false };
const timeline = new Timeline(byId("timeline"), showAlive);
const opsTable = new DataTable(byId("ops"), byId("ops-filter"));
const tensorsTable = new DataTable(byId("tensors"), byId("tensors-filter"));
const indexesOf = (column) => column.map((_, index) => index);

async function unpack(base64) {
  const binary = atob(base64), bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

function showAnswer() {
  const card = (id, label, figure, note) =>
    element("div", { class: "card", id }, element("div", { class: "label" }, label), element("div", { class: "figure" }, figure), element("div", { class: "note" }, note));
  const group = report.groups[report.main_group], wall = group.wall_us, peak = report.peak;
  const range = group.traces > 1 ? `median of ${group.traces}; ${formatUs(wall.lowest)} to ${formatUs(wall.highest)}` : "one trace";
  const rate = group.examples_per_sec === null ? "without the cost of tracing" : `${Math.round(group.examples_per_sec).toLocaleString("en")} examples/s`;
  const peakNote = peak && `${peak.label}: step ${formatBytes(peak.step_peak_bytes)}, resident ${formatBytes(peak.resident_bytes)}`;
  fill(byId("cards"), {}, [
    card("step-time", report.groups.length > 1 ? `Step time of ${group.label}` : "Step time", formatUs(wall.median), range),
    group.untraced_step_us !== null && card("untraced-time", "Untraced step", formatUs(group.untraced_step_us), rate),
    card("peak-memory", peak?.resident_bytes === null ? "Peak memory, at least" : "Peak memory", formatBytes(peak?.peak_bytes), peakNote ?? "the traces hold no allocator figures"),
    group.slowest && card("slowest-op", "Slowest op", formatUs(group.slowest.median_us), group.slowest.name),
  ]);
  fill(byId("account"), {}, report.accounts.map((line) => element("div", {}, line))).hidden = !report.accounts.length;
  fill(byId("findings"), {}, report.findings.map((finding) => {
    const onclick = async () => {
      if (finding.trace in report.details) await selectTrace(finding.trace);
      timeline.mark(finding.ops);
    };
    const kind = finding.kind.replaceAll("_", " ").replace(/^cpu/, "CPU").replace(/^./, (first) => first.toUpperCase());
    const source = shortSource(finding.source ?? ""), where = finding.message.includes(source) ? "" : `See ${source}. `;
    return element("div", { class: "finding" },
      element("p", {}, element("strong", {}, `${kind}. `), `${finding.message} ${where}`, element("a", { href: `#${finding.section}`, onclick }, "See the evidence")),
      element("p", { class: "note" }, `Try: ${finding.advice}`));
  }));
  if (!report.findings.length) {
    byId("findings").append(element("div", { class: "finding clear" }, element("strong", {}, "No findings. "), "Nothing that was measured crosses a threshold."));
  }
  byId("subtitle").textContent = `profhooks · ${plural(report.trace_count, "trace")}`;
  byId("omissions").textContent = report.omissions.join(" ");
  byId("history").hidden = report.trace_count < 2;
  fill(byId("groups"), {}, report.groups.map((each, number) => legendItem(seriesColour(number), `${each.label}: ${formatUs(each.wall_us.median)}`)));
  fill(byId("trace"), {}, report.points.filter((point) => point.trace in report.details).map((point) => {
    const name = point.step === null ? `Trace ${point.trace + 1}` : `Step ${point.step}`;
    return element("option", { value: point.trace }, report.groups.length > 1 ? `${name}, ${report.groups[point.group].label}` : name);
  }));
}

function showHistory() {
  if (byId("history").hidden) return;
  drawHistory(byId("time-history"), report, "wall_us", state.trace, selectTrace);
  drawHistory(byId("memory-history"), report, "peak_bytes", state.trace, selectTrace);
}

async function selectTrace(trace) {
  state.trace = byId("trace").value = trace;
  const detail = await unpack(report.details[trace]);
  if (state.trace !== trace) return;
  state.detail = detail;
  showHistory();
  const path = detail.critical_path_us === null ? `unknown (${detail.critical_path_unknown})` : formatUs(detail.critical_path_us);
  byId("step-facts").textContent = `This step: ${formatUs(detail.wall_us)}. Critical path: ${path}. Covered by no op: ${formatUs(detail.uncovered_us)}.`;
  const phases = [...new Set(detail.slices.phase)].map((phase) => detail.strings[phase]);
  byId("phases").replaceChildren(...phases.map((phase) => legendItem(PHASE_COLOURS[phase], phase)));
  if (detail.critical_path_us !== null) byId("phases").append(legendItem("--critical", "critical path"));
  byId("allocator").replaceChildren(...detail.allocators.map((allocator, value) => element("option", { value }, allocator.label)));
  byId("allocator").hidden = detail.allocators.length < 2;
  const label = state.allocator?.label ?? report.peak?.label;
  selectAllocator(Math.max(0, detail.allocators.findIndex((allocator) => allocator.label === label)));
  showOps();
  document.body.dataset.trace = trace;
}

function selectAllocator(number) {
  const { detail } = state, allocator = (state.allocator = detail.allocators[number] ?? null);
  byId("allocator").value = number;
  byId("warnings").replaceChildren(...[...detail.warnings, ...(allocator?.notes ?? [])].map((text) => element("li", {}, text)));
  timeline.show(detail, allocator);
  byId("tensors-section").hidden = !timeline.hasMemory;
  if (timeline.hasMemory) showAlive(allocator.peak_event, null);
  showFlame();
}

function aliveAfter(event) {
  const { allocated, freed } = state.allocator.tensors;
  return indexesOf(allocated).filter((row) => allocated[row] <= event && (freed[row] === null || freed[row] > event));
}

// `timeUs` is null for the peak.
function showAlive(event, timeUs) {
  const { tensors, roles, peak_bytes } = state.allocator, text = (column) => (row) => state.detail.strings[tensors[column][row]];
  const isPeak = timeUs === null;
  byId("tensors-title").textContent = isPeak ? `Alive at the peak: ${formatBytes(peak_bytes)}` : `Alive at ${formatUs(timeUs)}: ${formatBytes(timeline.levelAt(event))}`;
  byId("to-peak").hidden = isPeak;
  byId("roles").hidden = !isPeak;
  const colour = (role) => ({ activations: "--c0", gradients: "--c1", temporaries: "--c4", inputs: "--c3", "other resident": "--c5", "unknown (no record)": "--muted" })[role.name] ?? "--c2";
  byId("roles").replaceChildren(
    element("div", { class: "stack" }, ...roles.map((role) => element("span", { style: `flex:${role.bytes};background:var(${colour(role)})` }))),
    element("div", { class: "legend" }, ...roles.map((role) => legendItem(colour(role), `${role.name} ${formatBytes(role.bytes)}`))),
  );
  tensorsTable.show([
    { title: "Op", value: text("op") },
    { title: "Bytes", value: (row) => tensors.bytes[row], format: formatBytes },
    { title: "Tensor", value: text("tensor") },
    { title: "Role", value: text("role") },
    { title: "Source", value: (row) => shortSource(text("source")(row)) },
  ], aliveAfter(event), "Bytes");
}

function showOps() {
  const { ops, strings } = state.detail, text = (column) => (row) => strings[ops[column][row]];
  const optional = (format) => (value) => (value === null ? "" : format(value));
  opsTable.show([
    { title: "Op", value: text("name") },
    { title: "Time", value: (row) => ops.total_us[row], format: formatUs },
    { title: "Dispatch", value: (row) => ops.dispatch_us[row], format: optional(formatUs) },
    { title: "Runs", value: (row) => ops.count[row], format: String },
    { title: "Type", value: text("type") },
    { title: "Device", value: text("device") },
    { title: "FLOP/s", value: (row) => ops.flops_per_sec[row], format: optional(formatCount) },
    { title: "Source", value: (row) => shortSource(text("source")(row)) },
  ], indexesOf(ops.name), "Time");
}

function showFlame() {
  const { detail, allocator, flameOfMemory } = state;
  const pairs = (names, totals, rows = indexesOf(names)) => rows.map((row) => [detail.strings[names[row]], totals[row]]);
  byId("flame-time").setAttribute("aria-pressed", !flameOfMemory);
  byId("flame-memory").setAttribute("aria-pressed", flameOfMemory);
  if (!flameOfMemory) {
    return drawFlame(byId("flame"), flameTree(pairs(detail.scopes.name, detail.scopes.total), pairs(detail.ops.name, detail.ops.total_us)), formatUs);
  }
  const scopes = allocator ? pairs(allocator.scopes.name, allocator.scopes.total) : [];
  const tensors = allocator ? pairs(allocator.tensors.op, allocator.tensors.bytes, aliveAfter(allocator.peak_event)) : [];
  drawFlame(byId("flame"), flameTree(scopes, tensors), formatBytes);
}

function redraw() {
  if (!state.detail) return;
  showHistory();
  timeline.draw();
  showFlame();
}

const listen = (id, type, action) => byId(id).addEventListener(type, (event) => action(event.target));
listen("trace", "change", (select) => selectTrace(Number(select.value)));
listen("allocator", "change", (select) => selectAllocator(Number(select.value)));
listen("zoom-in", "click", () => timeline.zoom(0.5));
listen("zoom-out", "click", () => timeline.zoom(2));
listen("zoom-reset", "click", () => timeline.setWindow(0, timeline.endUs));
listen("only-critical", "change", (box) => Object.assign(timeline, { dimOthers: box.checked }).draw());
listen("to-peak", "click", () => {
  Object.assign(timeline, { momentUs: null }).draw();
  showAlive(state.allocator.peak_event, null);
});
for (const id of ["flame-time", "flame-memory"]) {
  listen(id, "click", () => {
    state.flameOfMemory = id === "flame-memory";
    showFlame();
  });
}
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

showAnswer();
selectTrace(report.first_trace);
