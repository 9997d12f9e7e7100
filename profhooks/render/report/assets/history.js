// One figure over training: a line for each train op and worker, and a point for each trace.

const seriesColour = (group) => `--s${group % 6}`;

function drawHistory(host, report, key, selected, onSelect) {
  const isBytes = key === "peak_bytes";
  const format = isBytes ? formatBytes : formatUs;
  const points = report.points.filter((point) => point[key] !== null);
  if (!points.length) return host.replaceChildren(element("p", { class: "note" }, "Unknown: the traces do not record it."));

  const width = host.clientWidth, height = 128, left = 66, right = 14, top = 10, bottom = 22;
  const isNumbered = points.every((point) => point.step !== null);
  const stepOf = (point) => (isNumbered ? point.step : point.trace + 1);
  const first = Math.min(...points.map(stepOf)), last = Math.max(...points.map(stepOf));
  const highest = Math.max(1, ...points.map((point) => point[key]));
  const gridStep = tickStep(highest, 3, isBytes), ceiling = Math.ceil(highest / gridStep) * gridStep;
  const x = (step) => left + 8 + (width - left - right - 8) * (last > first ? (step - first) / (last - first) : 0.5);
  const y = (value) => height - bottom - ((height - top - bottom) * value) / ceiling;

  const svg = svgElement("svg", { width, height, role: "group" });
  for (let value = 0; value <= ceiling; value += gridStep) {
    svg.append(
      svgElement("line", { x1: left, x2: width - right, y1: y(value), y2: y(value), stroke: "var(--line)" }),
      svgElement("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value).replace(/\.0+ /, " ") : "0"),
    );
  }
  const stride = tickStep(last - first, width / 90);
  for (let step = Math.ceil(first / stride) * stride; step <= last; step += stride) {
    svg.append(svgElement("text", { x: x(step), y: height - 5, "text-anchor": "middle" }, String(step)));
  }
  report.groups.forEach((_, group) => {
    const line = points.filter((point) => point.group === group).map((point) => `${x(stepOf(point))},${y(point[key])}`);
    svg.append(svgElement("polyline", { points: line.join(" "), fill: "none", stroke: `var(${seriesColour(group)})`, "stroke-width": 1.5 }));
  });

  const hasDetail = (point) => point.trace in report.details;
  const hadFocus = host.contains(document.activeElement);
  for (const point of [...points].sort((a, b) => hasDetail(a) - hasDetail(b))) {
    const colour = `var(${seriesColour(point.group)})`, isSelected = point.trace === selected;
    const title = `${isNumbered ? "Step" : "Trace"} ${stepOf(point)}: ${format(point[key])}`;
    const lines = [title, report.groups[point.group].label, hasDetail(point) ? "" : "Its detail was left out of this page."];
    const selectable = {
      tabindex: 0, role: "button", "aria-label": title, "aria-pressed": isSelected, "data-trace": point.trace,
      onclick: () => onSelect(point.trace),
      onkeydown: (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        onSelect(point.trace);
      },
    };
    svg.append(svgElement("circle", {
      cx: x(stepOf(point)), cy: y(point[key]), r: isSelected ? 6 : hasDetail(point) ? 4.5 : 2,
      fill: hasDetail(point) ? colour : "var(--panel)", stroke: isSelected ? "var(--ink)" : colour, "stroke-width": isSelected ? 2 : 1,
      ...tooltipListeners(lines), ...(hasDetail(point) ? selectable : {}),
    }));
  }
  host.replaceChildren(svg);
  if (hadFocus) host.querySelector('[aria-pressed="true"]')?.focus();
}
