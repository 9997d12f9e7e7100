// What holds an allocator's memory: at the peak, at a chosen moment, or at any time in the step.

const ROLE_COLOURS = { activations: "--c0", gradients: "--c1", temporaries: "--c4", inputs: "--c3", "other resident": "--c7", "unknown (no record)": "--c8" };
const roleColour = (role) => ROLE_COLOURS[role] ?? "--c2";
const memoryTable = new DataTable(byId("tensors"), byId("tensors-filter"));

function aliveAfter({ tensors: { allocated, freed } }, event) {
  return indexesOf(allocated).filter((row) => allocated[row] <= event && (freed[row] === null || freed[row] > event));
}

// For each choice of table: its title, its columns and its rows.
function memoryTables(detail, allocator) {
  const { tensors, events, layers, lines, variables, peak_bytes } = allocator, text = (column) => (row) => detail.strings[tensors[column][row]];
  const tensorColumns = [
    opColumn(detail, text("op")),
    numberColumn("Bytes", tensors.bytes, formatBytes),
    { title: "Tensor", value: text("tensor") },
    { title: "Role", value: text("role") },
    sourceColumn(text("source")),
  ];
  const lifetime = [
    { title: "From", value: (row) => events.time_us[tensors.allocated[row]] ?? null, format: formatUs },
    { title: "Until", value: (row) => events.time_us[tensors.freed[row]] ?? null, format: (us) => (us === null ? "the end" : formatUs(us)) },
  ];
  const sizes = ({ bytes }) => [numberColumn("Bytes", bytes, formatBytes), shareColumn(bytes, peak_bytes)];
  const isPeak = view.moment === null, event = isPeak ? allocator.peak_event : timeline.eventAt(view.moment);
  const moment = isPeak ? `the peak: ${formatBytes(peak_bytes)}` : `${formatUs(view.moment)}: ${formatBytes(timeline.levelAt(event))}`;
  const variableColumns = [textColumn("Variable", variables.name), numberColumn("Bytes", variables.bytes, formatBytes), numberColumn("Optimiser state", variables.state_bytes, formatBytes)];
  return {
    alive: [`Alive at ${moment}`, tensorColumns, aliveAfter(allocator, event)],
    layers: ["The peak by layer", [textColumn("Layer", layerNames(layers)), ...sizes(layers)], indexesOf(layers.name)],
    lines: ["The peak by line", [lineColumn(detail, lines.name), ...sizes(lines)], indexesOf(lines.name)],
    variables: ["The peak by variable", variableColumns, indexesOf(variables.name)],
    all: ["Every tensor of the step", [...tensorColumns, ...lifetime], indexesOf(tensors.op)],
  };
}

function showMemory(detail, allocator) {
  byId("memory").hidden = !allocator?.peak_bytes;
  if (byId("memory").hidden) return;
  const tables = memoryTables(detail, allocator), hasRows = (choice) => Object.hasOwn(tables, choice) && tables[choice][2].length > 0;
  const choice = hasRows(view.memory) ? view.memory : "alive", [title, columns, rows] = tables[choice];
  const isMoment = choice === "alive" && view.moment !== null, { roles } = allocator;
  for (const button of byId("memory-choices").children) button.hidden = button.dataset.choice !== "alive" && !hasRows(button.dataset.choice);
  showChoices("memory-choices", choice);
  byId("tensors-title").textContent = title;
  byId("memory-summary").textContent = `In ${stepName(pointOf(view.trace))}, ${allocator.summary}.`;
  byId("to-peak").hidden = !isMoment;
  byId("roles").hidden = isMoment || choice === "all";
  byId("roles").replaceChildren(
    element("div", { class: "stack" }, ...roles.map((role) => element("span", { style: `flex:${role.bytes} 0 0;background:var(${roleColour(role.name)})` }))),
    element("div", { class: "legend" }, ...roles.map((role) => legendItem(roleColour(role.name), `${role.name} ${formatBytes(role.bytes)}`))),
  );
  const lead = allocator.label.startsWith("GPU") ? "A GPU op allocates as it is dispatched, ahead of its kernels." : "";
  byId("memory-notes").textContent = [...allocator.notes, lead].join(" ").trim();
  memoryTable.show(columns, rows, "Bytes");
}
