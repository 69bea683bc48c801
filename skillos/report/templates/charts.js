// A chart's values by pointer, touch or arrow keys, and its lines switched off by the legend.
"use strict";
for (const figure of document.querySelectorAll("figure")) {
  const [svg, readout] = ["svg", "output"].map((s) => figure.querySelector(s));
  const dots = () => [...svg.querySelectorAll("g:not(.off) circle")];
  const places = () => [...new Set(dots().map((dot) => dot.cx.baseVal.value))].sort((a, b) => a - b);
  let at;

  function show(x) {
    at = x;
    for (const dot of svg.querySelectorAll("circle")) dot.classList.toggle("shown", dot.cx.baseVal.value === x);
    readout.textContent = dots().filter((dot) => dot.cx.baseVal.value === x).map((dot) => dot.textContent).reverse().join(" · ");
  }

  svg.onpointermove = svg.onpointerdown = (event) => {
    const box = svg.getBoundingClientRect(), x = ((event.clientX - box.left) * svg.viewBox.baseVal.width) / box.width;
    show(places().sort((a, b) => Math.abs(a - x) - Math.abs(b - x))[0]);
  };
  svg.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key], all = places();
    if (step) show(all[Math.max(0, Math.min(all.length - 1, all.indexOf(at) + step))]);
  };
  for (const button of figure.querySelectorAll(".legend button"))
    button.onclick = () => {
      const off = svg.querySelector(`g[data-series="${button.dataset.series}"]`).classList.toggle("off");
      button.setAttribute("aria-pressed", !off);
      show(at);
    };
}
