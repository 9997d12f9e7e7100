// Puts the page together: `showView` redraws the parts whose choices have changed.

const hasJobs = report.jobs.length > 0, hasTraces = report.trace_count > 0;
const unpacked = { trace: null, detail: null }; // One trace is unpacked at a time.
let shown = {}; // The view that is on the page.
let flame;

async function unpack(base64) {
  const binary = atob(base64), bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function showView() {
  const { trace } = view;
  if (hasTraces && unpacked.trace !== trace) {
    const detail = await unpack(report.details[trace]);
    if (view.trace !== trace) return;
    Object.assign(unpacked, { trace, detail });
  }
  const before = shown, now = (shown = { ...view, width: document.body.clientWidth });
  const changed = (...keys) => keys.some((key) => before[key] !== now[key]);
  if (hasJobs && changed("job", "width")) {
    showAccount();
    showHistory();
  }
  if (hasJobs && changed("job", "finding")) showParts();
  if (report.levels.length && changed("width")) showLevels();
  if (report.trace_count > 1 && changed("trace", "width")) showTraces();
  if (hasTraces) showTrace(unpacked.detail, changed);
  document.body.dataset.trace = trace ?? "";
}

function showTrace(detail, changed) {
  const allocator = detail.allocators.find((each) => each.label === view.allocator) ?? detail.allocators[0] ?? null;
  if (changed("trace")) showBreakdowns(detail);
  if (changed("trace", "allocator")) showStep(detail, allocator);
  if (changed("trace", "allocator", "finding", "search", "critical")) showMarks(detail, allocator);
  if (changed("trace", "allocator", "moment", "memory")) showMemory(detail, allocator);
  if (changed("trace", "allocator", "flame")) {
    flame = view.flame === "memory" ? memoryFlame(detail, allocator) : timeFlame(detail);
    showChoices("flame-choices", view.flame);
  }
  if (changed("trace", "allocator", "flame", "scope", "width")) drawFlame(flame);
  timeline.draw();
}

async function start() {
  const present = { "with-job": hasJobs, "with-trace": hasTraces, "no-trace": !hasTraces, traces: report.trace_count > 1, levels: report.levels.length };
  for (const [id, isPresent] of Object.entries(present)) byId(id).hidden = !isPresent;
  byId("account").hidden = !hasJobs;
  byId("subtitle").textContent = plural(report.trace_count, "trace");
  byId("omissions").textContent = report.omissions.join(" ");
  showFindings();
  if (hasTraces) showCards();

  bindStep();
  bindChoices("memory-choices", "memory");
  bindChoices("flame-choices", "flame");
  listen("job", "change", (select) => changeView({ job: Number(select.value), finding: null }));
  listen("to-peak", "click", () => changeView({ moment: null }));
  addEventListener("resize", showView);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showView);
  // The browser fires this for Back and Forward, and for an address that was typed.
  addEventListener("popstate", () => {
    clearTimeout(addressTimer);
    view = viewInAddress();
    showView();
  });

  view = viewInAddress();
  await showView();
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") goToSection();
}

start();
