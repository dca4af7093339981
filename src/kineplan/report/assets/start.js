// Draws the page, and keeps it fit for the screen and for paper.

const printing = () => document.documentElement.classList.contains("printing");
const drawMap = (figure, chart) => new NetworkMap(figure, chart).load();
const DRAW = { Lines: drawLines, Bars: drawBars, Scatter: drawScatter, HeatMap: drawHeatMap, Map: drawMap };

// A table that is too wide gives each row a block of its own.
for (const box of document.querySelectorAll(".table")) {
  responsive(box, () => {
    box.classList.remove("stacked");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
  });
}

// Settles once all is drawn.
const drawn = Promise.all(
  [...document.querySelectorAll("figure")].map(async (figure, i) => DRAW[DATA.charts[i].kind](figure, DATA.charts[i])),
);

// A browser that only prints or takes a picture does so when the page has loaded, and maps unpack after that.
// A frame whose document is open holds the event back.
const latch = document.body.appendChild(html("iframe", { hidden: "" }));
latch.contentDocument?.open();
drawn.finally(() => {
  latch.contentDocument?.close();
  latch.remove();
});

// A table's links are shown on the map of the counts if they are stations, and else on the main map or the first.
drawn.then((charts) => {
  const maps = charts.filter(Boolean);
  for (const cell of maps.length ? document.querySelectorAll("[data-links]") : []) {
    const section = cell.closest("#counts") ? "#count_map" : "#map";
    const map = maps.find((each) => each.figure.closest(section)) ?? maps[0];
    const show = () => {
      map.show(JSON.parse(cell.dataset.links).map((id) => map.ids.indexOf(id)).filter((link) => link >= 0));
      map.figure.scrollIntoView();
      map.panes[0].canvas.focus({ preventScroll: true });
    };
    cell.replaceChildren(button(cell.textContent, "Show it on the map", show));
  }
});

addEventListener("pointerdown", hideTip, { capture: true });
addEventListener("focusout", (event) => event.target === tipOwner && hideTip());
addEventListener("keydown", (event) => event.key === "Escape" && hideTip());
for (const query of ["(prefers-color-scheme: dark)", "(forced-colors: active)"]) matchMedia(query).onchange = repaint;

// No script runs while the sheets are laid out, so all is drawn beforehand at their width and in their colours.
for (const name of ["beforeprint", "afterprint"]) {
  addEventListener(name, () => {
    document.documentElement.classList.toggle("printing", name === "beforeprint");
    repaint();
  });
}
