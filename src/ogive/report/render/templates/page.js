"use strict";
const byId = (id) => document.getElementById(id);
const every = (selector) => document.querySelectorAll(selector);

// The controls come disabled, for readers whose viewer runs no scripts.
function enable(control, listener) {
  control.disabled = false;
  control.addEventListener("input", listener);
}

function offerClasses(chooser) {
  function update() {
    for (const part of every("[data-class]")) part.hidden = part.dataset.class !== chooser.value;
    for (const row of every("[data-row]")) {
      row.classList.toggle("chosen", row.dataset.row === chooser.value);
    }
  }
  enable(chooser, update);
  update();
}

function offerThresholds(slider) {
  const { stops, cheapest } = JSON.parse(byId("stops").textContent);
  const button = byId("cheapest"), prices = [byId("cost-fp"), byId("cost-fn")];
  const threeDigits = new Intl.NumberFormat("en", {
    minimumSignificantDigits: 3,
    maximumSignificantDigits: 3,
  });
  let chosen = stops[slider.valueAsNumber];

  function cost({ counts: [tn, fp, fn, tp] }) {
    return (fp * prices[0].valueAsNumber + fn * prices[1].valueAsNumber) / (tn + fp + fn + tp);
  }

  function moveRings({ threshold, counts: [tn, fp, fn, tp] }) {
    const points = {
      roc: [fp / (fp + tn), tp / (tp + fn)],
      precision: [tp / (tp + fn), tp / (tp + fp)],
      benefit: [threshold, (tp - (fp * threshold) / (1 - threshold)) / (tn + fp + fn + tp)],
    };
    for (const ring of every("[data-cursor]")) {
      const [left, right, bottom, top] = JSON.parse(ring.dataset.ranges);
      const [x, y] = points[ring.dataset.cursor];
      const place = [(x - left) / (right - left), (top - y) / (top - bottom)];
      const inside = place.every((share) => share >= 0 && share <= 1);
      ring.setAttribute("visibility", inside ? "visible" : "hidden");
      if (inside) {
        ring.setAttribute("cx", `${100 * place[0]}%`);
        ring.setAttribute("cy", `${100 * place[1]}%`);
      }
    }
  }

  function advice(arePriced) {
    if (!arePriced) return "Each cost must be a number, zero or more.";
    const [alarm, miss] = prices.map((price) => price.valueAsNumber);
    if (alarm + miss === 0) return "With no costs, every threshold is as good as another.";
    const best = Number((alarm / (alarm + miss)).toPrecision(3));
    return `If the probabilities are calibrated, these costs call for a threshold of ${best}. ` +
      "The lowest cost on these rows is partly luck.";
  }

  function update() {
    const arePriced = prices.every((price) => price.validity.valid);
    const shown = { ...chosen.shown, cost: arePriced ? threeDigits.format(cost(chosen)) : "undefined" };
    for (const cell of every("[data-shows]")) cell.textContent = shown[cell.dataset.shows];
    slider.setAttribute("aria-valuetext", shown.threshold);
    byId("advice").textContent = advice(arePriced);
    button.disabled = !arePriced;
    moveRings(chosen);
  }

  // The lowest cost may lie between two of the slider's stops.
  button.addEventListener("click", () => {
    chosen = cheapest.reduce((best, stop) => (cost(stop) < cost(best) ? stop : best));
    slider.value = stops.findLastIndex((stop) => stop.threshold <= chosen.threshold);
    update();
  });
  enable(slider, () => {
    chosen = stops[slider.valueAsNumber];
    update();
  });
  for (const price of prices) enable(price, update);
  update();
}

if (byId("class")) offerClasses(byId("class"));
if (byId("slider")) offerThresholds(byId("slider"));
addEventListener("beforeprint", () => every("details").forEach((part) => (part.open = true)));
