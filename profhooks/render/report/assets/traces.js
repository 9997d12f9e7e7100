// The traces over training, a line for each train op and worker; and the memory that is kept between steps.

const seriesColour = (number) => `--s${number % 6}`;

function drawTraces(host, label, key) {
  const isBytes = key === "peak_bytes", format = isBytes ? formatBytes : formatUs;
  const points = report.points.filter((point) => point[key] !== null);
  if (!points.length) return host.replaceChildren(element("p", { class: "note" }, "Unknown: the traces do not record it."));
  const isNumbered = points.every((point) => point.step !== null), stepOf = (point) => (isNumbered ? point.step : point.trace + 1);
  const steps = points.map(stepOf), highest = Math.max(...points.map((point) => point[key]));
  const chart = new Chart(host, label, { first: Math.min(...steps), last: Math.max(...steps), highest, isBytes });
  const stops = points.map((point) => {
    const choose = point.trace in report.details ? () => selectTrace(point.trace) : null;
    const lines = [`${capitalised(stepName(point))}: ${format(point[key])}`, report.groups[point.group].label, choose ? "" : "Its detail was left out of this page."];
    return { ...point, x: chart.x(stepOf(point)), y: chart.y(point[key]), lines, choose };
  });
  report.groups.forEach((_, group) => chart.line(stops.filter((stop) => stop.group === group), seriesColour(group)));
  for (const { x, y, trace, group, choose } of stops.toSorted((a, b) => Boolean(a.choose) - Boolean(b.choose))) {
    const colour = `var(${seriesColour(group)})`, isSelected = trace === view.trace;
    chart.add("circle", {
      cx: x, cy: y, r: isSelected ? 6 : choose ? 4 : 2, "data-trace": trace,
      fill: choose ? colour : "var(--panel)", stroke: isSelected ? "var(--ink)" : colour, "stroke-width": isSelected ? 2 : 1,
    });
  }
  chart.explore(stops, stops.findIndex((stop) => stop.trace === view.trace));
}

function showTraces() {
  byId("groups").replaceChildren(...report.groups.map((group, number) => legendItem(seriesColour(number), `${group.label}: ${formatUs(group.wall_us.median)}`)));
  drawTraces(byId("time-history"), "The time of each traced step", "wall_us");
  drawTraces(byId("memory-history"), "The peak of each traced step", "peak_bytes");
}

function showLevels() {
  const lowest = report.levels.map(({ bytes }) => Math.min(...bytes)), steps = report.levels.flatMap((series) => series.steps);
  const highest = Math.max(...report.levels.map(({ bytes }, number) => Math.max(...bytes) - lowest[number]));
  const chart = new Chart(byId("levels-chart"), "Memory between steps", { first: Math.min(...steps), last: Math.max(...steps), highest, isBytes: true });
  const stops = report.levels.map(({ label, steps, bytes }, number) => steps.map((step, at) =>
    ({ x: chart.x(step), y: chart.y(bytes[at] - lowest[number]), lines: [`Step ${formatWhole(step)}: ${formatBytes(bytes[at])}`, label] })));
  stops.forEach((points, number) => chart.line(points, seriesColour(number)));
  chart.explore(stops.flat());
  byId("levels-legend").replaceChildren(...report.levels.map(({ label, bytes }, number) =>
    legendItem(seriesColour(number), `${label}: ${formatBytes(bytes[0])} to ${formatBytes(bytes.at(-1))}`)));
}
