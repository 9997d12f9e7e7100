// A step's time by layer, by line, by input stage and by op.

const layersTable = new DataTable(byId("layers-table")), linesTable = new DataTable(byId("lines-table"));
const stagesTable = new DataTable(byId("stages-table")), opsTable = new DataTable(byId("ops"), byId("ops-filter"));

const layerNames = ({ name, repeats }) => name.map((each, row) => (repeats[row] > 1 ? `${each} (×${repeats[row]})` : each));
const lineColumn = (detail, names) => ({ ...sourceColumn((row) => names[row], "Line"), cell: (row) => element("code", { title: names[row] }, timelineLink(detail, shortSource(names[row]))) });
const opColumn = (detail, name) => ({ title: "Op", value: name, cell: (row) => timelineLink(detail, name(row)) });

function showBreakdowns(detail) {
  const group = report.groups[pointOf(view.trace).group], { layers, lines, stages } = group;
  const note = `${group.traces > 1 ? `Medians of ${group.traces} traces` : "One trace"}${report.groups.length > 1 ? ` of ${group.label}` : ""}`;
  byId("layers-note").textContent = `${note}. Shares are of the ops’ summed time.${group.is_cut ? " Only the largest rows are here." : ""}`;
  byId("layers").hidden = !layers.name.length;
  layersTable.show([
    textColumn("Layer", layerNames(layers)),
    numberColumn("Time", layers.total_us, formatUs),
    shareColumn(layers.total_us, group.layer_time_us),
    numberColumn("Forward", layers.forward_us.map((us) => us || null), blankIfNone(formatUs)),
    numberColumn("Backward", layers.backward_us.map((us) => us || null), blankIfNone(formatUs)),
    numberColumn("At the peak", layers.held_bytes.map((bytes) => bytes || null), blankIfNone(formatBytes)),
    sourceColumn((row) => layers.source[row]),
  ], indexesOf(layers.name), "Time");

  byId("lines").hidden = !lines.name.length;
  linesTable.show([
    lineColumn(detail, lines.name),
    numberColumn("Time", lines.total_us, formatUs),
    shareColumn(lines.total_us, group.layer_time_us),
    textColumn("Chiefly", lines.type),
  ], indexesOf(lines.name), "Time");

  byId("input").hidden = !stages.name.length;
  stagesTable.show([
    textColumn("Stage", stages.name),
    numberColumn("Own time a batch", stages.self_us, formatUs),
    numberColumn("Parallel", stages.parallelism, (count) => String(count ?? "unknown")),
    sourceColumn((row) => stages.source[row]),
    textColumn("Note", stages.note),
  ], indexesOf(stages.name), null, (row) => stages.is_bottleneck[row]);

  const { ops, strings } = detail, text = (column) => (row) => strings[ops[column][row]];
  byId("ops-title").textContent = `Ops in ${stepName(pointOf(view.trace))}`;
  opsTable.show([
    opColumn(detail, text("name")),
    numberColumn("Time", ops.total_us, formatUs),
    numberColumn("Dispatch", ops.dispatch_us, (us) => (us === null ? "" : formatUs(us))),
    numberColumn("Runs", ops.count, formatWhole),
    { title: "Type", value: text("type") },
    { title: "Device", value: text("device") },
    numberColumn("FLOP/s", ops.flops_per_sec, blankIfNone(formatCount)),
    sourceColumn(text("source")),
  ], indexesOf(ops.name), "Time");
}
