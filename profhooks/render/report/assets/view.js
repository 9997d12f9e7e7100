// What the reader has chosen. It lives in the URL, so that Back works and a view can be shared.

const DEFAULT_VIEW = {
  job: report.main_job,
  trace: report.first_trace,
  finding: null, // The one whose evidence is marked.
  search: "",
  critical: 0,
  from: 0, // The timeline's window, in microseconds. With no span it is the whole step.
  span: null,
  allocator: report.peak?.label ?? "",
  moment: null, // With none, the memory table is of the peak.
  memory: "alive",
  flame: "time",
  scope: "",
  at: "", // The section that a link led to.
};
const ADDRESS_DELAY_MS = 150; // Browsers limit how often the address may change, and a drag changes it at every pixel.

let view = DEFAULT_VIEW;
let addressTimer;

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1)), found = { ...DEFAULT_VIEW };
  for (const [key, usual] of Object.entries(DEFAULT_VIEW)) {
    if (!given.has(key)) continue;
    if (typeof usual === "string") found[key] = given.get(key);
    else if (Number.isFinite(Number(given.get(key)))) found[key] = Number(given.get(key));
  }
  for (const [key, choices] of [["job", report.jobs], ["trace", report.details], ["finding", report.findings]]) {
    if (!(found[key] in choices)) found[key] = DEFAULT_VIEW[key];
  }
  return found;
}

const addressOf = (choices) => `#${new URLSearchParams(Object.entries(choices).filter(([key, value]) => value !== DEFAULT_VIEW[key]))}`;
const saveView = () => history.replaceState(null, "", addressOf(view));

function changeView(changes, { isGradual = false } = {}) {
  view = { ...view, ...changes };
  clearTimeout(addressTimer);
  if (isGradual) addressTimer = setTimeout(saveView, ADDRESS_DELAY_MS);
  else saveView();
  return showView();
}

// A link to another view, from which Back returns. `extra` gives changes that are costly to work out.
function viewLink(changes, text, extra = () => ({})) {
  const onclick = async (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    saveView();
    history.pushState(null, "", location.href);
    await changeView({ ...changes, ...extra() });
    goToSection();
  };
  return element("a", { href: addressOf({ ...view, ...changes }), onclick }, ...breakableAtSlashes(text));
}

function goToSection() {
  const section = byId(view.at);
  if (!section?.matches("section, figure")) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

const WHOLE_STEP = { from: 0, span: null, moment: null };
const chosenFinding = () => report.findings[view.finding] ?? null;
const pointOf = (trace) => report.points.find((point) => point.trace === trace);
const stepName = (point) => (point.step === null ? `trace ${point.trace + 1}` : `step ${point.step}`);
const selectTrace = (trace) => changeView({ trace, moment: null, finding: null });

// Buttons with `data-choice` inside `id` set one key of the view.
function bindChoices(id, key) {
  listen(id, "click", (button) => button.dataset.choice && changeView({ [key]: button.dataset.choice }));
}

function showChoices(id, chosen) {
  for (const button of byId(id).children) button.setAttribute("aria-pressed", button.dataset.choice === chosen);
}
