const figures = JSON.parse(getElement("figure-data").textContent);
const isTouchScreen = matchMedia("(pointer: coarse)").matches;
const zoomButtons = ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d"];

// Filter the lines, and the rows of the table, to the designs that intersect every selection box.
function enableBrushing(plot) {
  const lines = plot.data.slice(0, -1).map((trace) => trace.y);
  const positions = table.positions.map((base64) => decodeArray(base64, Int16Array));
  const length = positions.length + 1;
  const isBetween = (value, a, b) => Math.min(a, b) <= value && value <= Math.max(a, b);
  let appliedSelection = "[]";
  plot.on("plotly_relayout", () => {
    const boxes = plot.layout.selections ?? [];
    if (appliedSelection === JSON.stringify(boxes)) return;
    appliedSelection = JSON.stringify(boxes);
    const isSelected = (getY) => boxes.every((box) => positions.every((_, x) => !isBetween(x, box.x0, box.x1) || isBetween(getY(x), box.y0, box.y1)));
    const y = lines.map((values) => values.map((y, index) => (isSelected((x) => values[index - (index % length) + x]) ? y : null)));
    Plotly.restyle(plot, { y }, [...lines.keys()]);
    isBrushed = (row) => isSelected((x) => positions[x][row] / table.position_scale);
    getElement("clear-selection").disabled = !boxes.length;
    applyFilters();
  });
  getElement("clear-selection").onclick = () => Plotly.relayout(plot, { selections: [] });
  getElement("touch-selection").onchange = ({ target }) => Plotly.relayout(plot, { dragmode: target.checked || !isTouchScreen ? "select" : false });
}

function enableFrontSelection(plot) {
  const frontIndex = plot.data.length - 1;
  const updates = structuredClone(plot.layout.meta);
  const selectDesign = (historyRow) => {
    renderDesign(historyRows.indexOf(historyRow), getElement("front-design"));
    return Plotly.restyle(plot, { selectedpoints: [[plot.data[frontIndex].customdata.indexOf(historyRow)]] }, frontIndex);
  };
  plot.on("plotly_click", ({ points }) => {
    getElement("front-heading").textContent = "The selected design";
    selectDesign(points[0].customdata);
  });
  for (const select of document.querySelectorAll("select[data-role]")) {
    select.onchange = () => Plotly.update(plot, ...structuredClone(updates[select.dataset.role][select.selectedIndex]));
  }
  return selectDesign(Number(plot.dataset.row));
}

function enableDesignDialog(plot) {
  plot.on("plotly_click", ({ points }) => {
    const row = historyRows.indexOf(points[0].customdata);
    if (row >= 0) openDesign(row);
  });
}

// The legend of a plot that scrolls horizontally would be cut off.
function moveLegendOutside(plot, data, layout) {
  layout.showlegend = false;
  const legend = Object.assign(appendElement(plot.closest("section"), "p"), { className: "controls note" });
  for (const { name, line } of data.filter((trace) => trace.line)) {
    appendElement(legend, "span", name).style.borderBottom = `3px solid ${line.color}`;
  }
}

for (const plot of document.querySelectorAll(".plot")) {
  const { data, layout } = figures[plot.id];
  if (isTouchScreen) layout.dragmode = false; // Dragging scrolls the page.
  plot.style.height = `${layout.height}px`;
  const isFront = plot.id === "front"; // Its axes change, so their initial ranges must not be restored.
  if (isFront && isTouchScreen) data.at(-1).hoverinfo = "none"; // After a tap, the label may be of a neighbour.
  const isZoomable = !["parallel", "importance", "actions"].includes(plot.id);
  const modeBarButtons = [["toImage", ...(isZoomable ? [...zoomButtons, isFront ? "autoScale2d" : "resetScale2d"] : [])]];
  if (plot.offsetWidth > plot.parentNode.offsetWidth) moveLegendOutside(plot, data, layout);
  const doubleClick = !isTouchScreen && (isFront ? "autosize" : "reset+autosize"); // Plotly counts one tap as two clicks.
  await Plotly.newPlot(plot, data, layout, { responsive: true, displaylogo: false, modeBarButtons, doubleClick });
  await ({ parallel: enableBrushing, front: enableFrontSelection }[plot.id] ?? enableDesignDialog)(plot);
}
document.body.classList.add("drawn");
