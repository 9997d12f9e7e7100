// The first screen: the account, the findings and the chief figures.

const KIND_COLOURS = {
  steps: "--c0", python: "--c1", checkpoint: "--c2", evaluation: "--c3", hook: "--c6",
  cold_runs: "--c7", session_setup: "--c8", other_runs: "--c4", profiler: "--c5",
};
const kindColour = (kind) => KIND_COLOURS[kind] ?? "--c5";
const findingTitle = (finding) => capitalised(finding.kind.replaceAll("_", " ").replace(/^cpu/, "CPU"));
const partsTable = new DataTable(byId("parts-table")), startupTable = new DataTable(byId("startup-table"));

function showAccount() {
  const job = report.jobs[view.job], [sentence, ...lines] = job.lines, host = byId("account-bar");
  setOptions(byId("job"), report.jobs.map((each) => `${each.label}: ${formatUs(each.loop_us)}`), view.job);
  byId("account-title").textContent = job.loop_us ? `Where ${formatUs(job.loop_us)} of training went` : "The job has not got past its start-up";
  byId("account-lines").textContent = (job.loop_us ? lines : job.lines).join(" ");
  fill(host, { "aria-label": sentence }, []).hidden = !job.loop_us;
  host.replaceChildren(...job.kinds.map(({ kind, name, share, total_us }) => {
    const label = `${name} ${formatShare(share)}`, style = `flex:${total_us} 0 0;background:var(${kindColour(kind)})`;
    const fitting = [label, formatShare(share)].find((text) => share * host.clientWidth > 9.5 * text.length + 24);
    return element("span", { style, ...hoverListeners([label, formatUs(total_us)]) }, fitting);
  }));
  byId("account-legend").replaceChildren(...job.kinds.map(({ kind, name, share, total_us }) =>
    legendItem(kindColour(kind), element("span", {}, element("b", {}, `${name} ${formatShare(share)}`), ` ${formatUs(total_us)}`))));
}

function showParts() {
  const job = report.jobs[view.job], finding = chosenFinding()?.job === view.job ? chosenFinding() : null;
  const kindName = (kind) => job.kinds.find((each) => each.kind === kind)?.name ?? kind.replaceAll("_", " ");
  const columns = (parts, totalUs) => [
    textColumn("Part", parts.name),
    numberColumn("Time", parts.total_us, formatUs),
    shareColumn(parts.total_us, totalUs, (row) => kindColour(parts.kind[row])),
    textColumn("Kind", parts.kind.map(kindName)),
    sourceColumn((row) => parts.source[row]),
  ];
  const { parts, startup_parts: startup } = job;
  byId("parts").hidden = !job.loop_us;
  partsTable.show([...columns(parts, job.loop_us), numberColumn("In steps", parts.count, formatWhole)], indexesOf(parts.name), "Time", (row) => finding?.parts.includes(row));
  byId("parts-note").textContent = finding?.parts.length ? `Marked: the time behind “${findingTitle(finding)}”.` : "";
  byId("startup").hidden = Boolean(job.loop_us) && !report.findings.some((each) => each.section === "startup" && each.job === view.job);
  startupTable.show(columns(startup, job.startup_us), indexesOf(startup.name), "Time", (row) => finding?.section === "startup" && startup.source[row] === finding.source);
}

function stakeOf({ saving_share: share, bytes_per_step, job, section }) {
  if (share) return [formatShare(share), `of ${job === null ? "the step" : "training"} can be saved`];
  if (bytes_per_step) return [formatBytes(bytes_per_step), "more each step"];
  if (section === "startup") return [formatUs(report.jobs[job].startup_us), "of start-up"];
  return ["Hint", "the saving is unknown"];
}

function findingCard(finding, number) {
  const { kind, section, trace, job } = finding, hasTrace = trace in report.details;
  const evidence = { ...WHOLE_STEP, finding: number, search: "", critical: 0, at: section === "step" && !hasTrace ? "traces" : section };
  if (hasTrace) evidence.trace = trace;
  if (job !== null) evidence.job = job;
  const hasStages = (point) => point.trace in report.details && report.groups[point.group].stages.name.length;
  const withStages = kind === "input_bound" && [...(hasTrace ? [pointOf(trace)] : []), ...report.points].find(hasStages);
  const [figure, caption] = stakeOf(finding);
  return element("article", { class: "finding" },
    element("div", { class: finding.saving_share ? "saving" : "saving none" }, element("div", { class: "figure" }, figure), element("div", { class: "note" }, caption)),
    element("div", {},
      element("div", { class: "bar" },
        element("h3", {}, findingTitle(finding)),
        finding.source && element("code", { class: "source", title: finding.source }, shortSource(finding.source)),
        element("span", { class: "grow" }),
        viewLink(evidence, "See the evidence"),
        withStages && viewLink({ trace: withStages.trace, at: "input" }, "See the stages")),
      element("p", {}, finding.message),
      element("p", { class: "advice" }, element("b", {}, "Try: "), finding.advice)));
}

function showFindings() {
  const none = element("article", { class: "finding clear" }, element("p", {}, element("b", {}, "No findings. "), "Nothing that was measured crosses a threshold."));
  byId("findings").replaceChildren(...(report.findings.length ? report.findings.map(findingCard) : [none]));
}

function showCards() {
  const card = (id, label, figure, ...notes) =>
    element("div", { class: "card", id }, element("div", { class: "label" }, label), element("div", { class: "figure" }, figure), element("div", { class: "note" }, ...notes));
  const [group] = report.groups, { wall_us: wall, slowest } = group, { peak } = report;
  const range = group.traces > 1 ? `median of ${group.traces}; ${formatUs(wall.lowest)} to ${formatUs(wall.highest)}` : "one trace";
  const rate = group.examples_per_sec === null ? "without the cost of tracing" : `${formatWhole(Math.round(group.examples_per_sec))} examples/s`;
  const peakStep = peak && stepName(pointOf(peak.trace) ?? { ...peak, step: null });
  const toPeak = peak && { ...WHOLE_STEP, trace: peak.trace, allocator: peak.label, memory: "alive", finding: null, at: "memory" };
  const peakNotes = peak ? [`${peak.label}, in `, peak.trace in report.details ? viewLink(toPeak, peakStep) : peakStep] : ["the traces hold no allocator figures"];
  const toSlowest = slowest && { ...WHOLE_STEP, trace: report.first_trace, search: slowest.name, finding: null, at: "step" };
  fill(byId("cards"), {}, [
    card("step-time", report.groups.length > 1 ? `Traced step of ${group.label}` : "Traced step", formatUs(wall.median), range),
    group.untraced_step_us !== null && card("untraced-time", "Untraced step", formatUs(group.untraced_step_us), rate),
    card("peak-memory", peak?.resident_bytes === null ? "Peak memory, at least" : "Peak memory", formatBytes(peak?.peak_bytes), ...peakNotes),
    slowest && card("slowest-op", "Slowest op", formatUs(slowest.median_us), viewLink(toSlowest, slowest.name)),
  ]);
}
