// The time of every step, from the job log, with a row of marks for each kind of pause.

const PAUSES = [
  { key: "stall_us", name: "stall", colour: "--critical" },
  { key: "checkpoint_us", name: "checkpoint", colour: "--s2" },
  { key: "evaluation_us", name: "evaluation", colour: "--s3" },
  { key: "profiler_us", name: "profiling", colour: "--c5", isUnmarked: true },
];
const MARK_ROW_PX = 15, MARK_PX = 4;
const CEILING_IN_USUAL_STEPS = 3; // One long pause must not flatten every other step.

function describeSteps(history, at) {
  const first = history.first_step[at], count = history.steps[at], mean = formatUs(history.mean_us[at]);
  const title = count > 1
    ? [`Steps ${formatWhole(first)} to ${formatWhole(first + count - 1)}: ${mean} each`, `The longest: ${formatUs(history.longest_us[at])}`]
    : [`Step ${formatWhole(first)}: ${mean}`];
  return [...title, ...PAUSES.map(({ key, name }) => history[key][at] && `${capitalised(name)}: ${formatUs(history[key][at])}`)];
}

function showHistory() {
  const { history } = report.jobs[view.job], { first_step, steps, mean_us, ordinary_us } = history, all = indexesOf(steps);
  byId("history").hidden = !steps.length;
  if (!steps.length) return;
  const usualUs = ordinary_us.toSorted((a, b) => a - b)[Math.floor(0.9 * (steps.length - 1))];
  const pauses = PAUSES.filter(({ key }) => history[key].some(Boolean)), marked = pauses.filter((pause) => !pause.isUnmarked);
  const chart = new Chart(byId("history-chart"), "The time of every step", {
    first: first_step[0],
    last: first_step.at(-1) + steps.at(-1),
    highest: Math.min(Math.max(...mean_us), CEILING_IN_USUAL_STEPS * usualUs || Infinity),
    plotPx: 140,
    footPx: marked.length && marked.length * MARK_ROW_PX + 6,
  });
  const left = (at) => chart.x(first_step[at]), right = (at) => chart.x(first_step[at] + steps[at]);
  const box = (at, top, bottom, leastPx) => {
    const width = Math.max(leastPx, right(at) - left(at));
    return `M${(left(at) + right(at) - width) / 2},${top}h${width}V${bottom}h${-width}z`;
  };
  const paint = (boxes, colour, name) => chart.add("path", { d: boxes.join(""), fill: `var(${colour})`, "data-name": name });

  const stackedUs = [...ordinary_us];
  paint(all.map((at) => box(at, chart.y(stackedUs[at]), chart.floor, 0)), "--c0", "steps");
  for (const { key, name, colour, isUnmarked } of pauses) {
    paint(all.filter((at) => history[key][at]).map((at) => {
      const bottom = chart.y(stackedUs[at]);
      return box(at, chart.y((stackedUs[at] += history[key][at] / steps[at])), bottom, isUnmarked ? 0 : 1.5);
    }), colour, name);
  }
  marked.forEach(({ key, name, colour }, row) => {
    const top = chart.floor + 9 + row * MARK_ROW_PX;
    chart.sideLabel(name, top + 9);
    paint(all.filter((at) => history[key][at]).map((at) => box(at, top, top + 10, MARK_PX)), colour, `${name} marks`);
  });
  chart.explore(all.map((at) => ({
    x: (left(at) + right(at)) / 2,
    y: chart.y(mean_us[at]),
    lines: describeSteps(history, at),
    pullPx: marked.some(({ key }) => history[key][at]) ? MARK_PX : 0,
  })));

  byId("history-legend").replaceChildren(legendItem("--c0", "the step and what comes before it"), ...pauses.map(({ colour, name }) => legendItem(colour, name)));
  const longestUs = Math.max(...history.longest_us), longest = history.longest_us.indexOf(longestUs), most = Math.max(...steps);
  byId("history-note").textContent = [
    most > 1 ? `A bar is the mean of up to ${formatWhole(most)} steps.` : "",
    Math.max(...mean_us) > chart.ceiling ? `Bars are cut at ${formatUs(chart.ceiling)}.` : "",
    `The longest took ${formatUs(longestUs)}, ${steps[longest] > 1 ? "near" : "at"} step ${formatWhole(first_step[longest])}.`,
  ].join(" ").trim();
}
