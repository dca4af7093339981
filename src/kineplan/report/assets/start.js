const DRAW = { Lines: drawLines, Bars: drawBars, Scatter: drawScatter, HeatMap: drawHeatMap, Map: drawMap };

// Settles once all is drawn.
const drawn = Promise.all(
  [...document.querySelectorAll("figure")].map(async (figure, i) => DRAW[DATA.charts[i].kind](figure, DATA.charts[i])),
);
