// A flame graph of name scopes, with ops as its leaves.

const FLAME_ROW_PX = 24, FLAME_NARROWEST_PX = 3, FLAME_DEEPEST = 14;

// `scopes` are [name, total] pairs from the analysis, and `leaves` the same for single ops.
function flameTree(scopes, leaves) {
  const root = { path: "", name: "all", total: 0, children: [] };
  const nodes = new Map(scopes.map(([path, total]) => [path, { path, total, children: [] }]));
  const attach = (node) => {
    const cut = node.path.lastIndexOf("/");
    node.parent = (cut > 0 && nodes.get(node.path.slice(0, cut))) || root;
    node.name = node.parent === root ? node.path : node.path.slice(cut + 1);
    node.parent.children.push(node);
    if (node.parent === root) root.total += node.total;
  };
  nodes.forEach(attach);
  for (const [path, total] of leaves) if (total) attach({ path, total, children: [] });
  return root;
}

function drawFlame(host, focus, format) {
  if (!focus.total) {
    host.style.height = "";
    return host.replaceChildren(element("p", { class: "note" }, "Unknown: the trace does not record it."));
  }
  let root = focus;
  while (root.parent) root = root.parent;
  const boxes = [], pxPerUnit = host.clientWidth / focus.total;
  let rows = 0;
  const place = (node, offset, depth, colour) => {
    rows = Math.max(rows, depth + 1);
    const lines = [node.path || "all", `${format(node.total)}, ${formatShare(node.total / root.total)} of all`];
    const target = node === focus ? node.parent : node.children.length && node;
    const onclick = () => {
      if (!target) return;
      drawFlame(host, target, format);
      host.firstChild.focus({ preventScroll: true });
    };
    const width = node.total * pxPerUnit;
    const style = `left:${offset * pxPerUnit}px;width:${width}px;top:${depth * FLAME_ROW_PX}px;background:var(--c${colour})`;
    const label = `${node === focus ? lines[0] : node.name}  ${format(node.total)}`;
    const attributes = { style, onclick, tabindex: width < 20 ? -1 : 0, "aria-label": lines.join(": "), ...tooltipListeners(lines) };
    boxes.push(element("button", attributes, width > 28 && label));
    node.children.sort((a, b) => b.total - a.total).every((child, rank) => {
      if (child.total * pxPerUnit < FLAME_NARROWEST_PX || depth === FLAME_DEEPEST) return false;
      place(child, offset, depth + 1, depth ? colour : rank % 5);
      offset += child.total;
      return true;
    });
  };
  place(focus, 0, 0, 5);
  host.style.height = `${rows * FLAME_ROW_PX}px`;
  host.replaceChildren(...boxes);
}
