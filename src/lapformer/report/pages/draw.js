// Drawing one cut of a scan on a canvas, at true proportions.

const toRgb = colour => [1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16));
const CLASS_RGB = [null, ...review.classes.map(({ colour }) => toRgb(colour))];
const MASK_TITLES = { predicted: "Prediction", truth: "Truth" };
const PLANE_NAMES = ["Axial", "Coronal", "Sagittal"];
const planeName = (scan, axis) => (scan.sides ? PLANE_NAMES[axis] : `Axis ${axis + 1}`);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

// `mode` is "predicted", "truth" or "both". Returns a function from a position on the canvas to
// the voxel under it, or to null.
function drawPane(canvas, view, axis, mode, isLarge) {
  const { scan, point } = view, { clientWidth: paneWidth, clientHeight: paneHeight } = canvas;
  canvas.width = paneWidth * devicePixelRatio;
  canvas.height = paneHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);

  const plane = cut(scan, axis, point[axis]), { width, height, down, across, upward } = plane;
  const fit = Math.min(paneWidth / scan.extent[across], paneHeight / scan.extent[down]);
  const [w, h] = [across, down].map(a => scan.extent[a] * fit * (isLarge ? view.zoom : 1));
  const centre = view.zoomCentre, onScreen = row => (upward ? height - 1 - row : row);
  const offset = (pane, size, share) =>
    size <= pane ? (pane - size) / 2 : clamp(pane / 2 - share * size, pane - size, 0);
  const left = offset(paneWidth, w, (centre[across] + 0.5) / width);
  const top = offset(paneHeight, h, (onScreen(centre[down]) + 0.5) / height);
  const placing = new DOMMatrix([w / width, 0, 0, h / height, left, top]);

  const paint = (smooth, colourAt) => {
    const layer = new OffscreenCanvas(width, height), pixels = new ImageData(width, height);
    plane.voxels.forEach((voxel, pixel) => colourAt(pixels.data, 4 * pixel, voxel));
    layer.getContext("2d").putImageData(pixels, 0, 0);
    context.imageSmoothingEnabled = smooth;
    context.drawImage(layer, left, top, w, h);
  };
  const stroke = (path, colour, lineWidth) => {
    const placed = new Path2D();
    placed.addPath(path, placing);
    Object.assign(context, { strokeStyle: colour, lineWidth, lineCap: "square" });
    context.stroke(placed);
  };

  const { image, channels, uncertainty } = scan, step = channels === 3 ? 1 : 0;
  paint(true, (data, at, voxel) => {
    for (let c = 0; c < 3; c++) data[at + c] = image ? image[voxel * channels + c * step] : 28;
    data[at + 3] = 255;
  });
  const showsDoubt = view.uncertainty && uncertainty;
  if (showsDoubt) {
    paint(true, (data, at, voxel) => {
      const doubt = uncertainty[voxel];
      if (doubt > 8) data.set([255, 60 + 0.75 * doubt, 160 - doubt / 2, 1.5 * doubt], at);
    });
  }
  if (!view.masksHidden && mode === "both") {
    for (const [mask, lineWidth] of [["truth", 2.6], ["predicted", 1.6]]) {
      for (const path of outlines(scan[mask], plane, view.shown).values()) {
        stroke(path, review.colours[mask], isLarge ? lineWidth : 0.7 * lineWidth);
      }
    }
  } else if (!view.masksHidden) {
    const labels = scan[mode], filled = !view.outline && !showsDoubt;
    if (filled) {
      paint(false, (data, at, voxel) => {
        if (!view.shown[labels[voxel]]) return;
        data.set(CLASS_RGB[labels[voxel]], at);
        data[at + 3] = 255 * view.opacity;
      });
    }
    context.globalAlpha = filled ? Math.min(1, 2 * view.opacity) : 1;
    for (const [label, path] of outlines(labels, plane, view.shown)) {
      stroke(path, review.classes[label - 1].colour, filled ? 1 : 1.6);
    }
    context.globalAlpha = 1;
  }

  const isVolume = scan.shape[0] > 1, titles = [];
  if (isVolume && !isLarge) {
    const x = point[across] + 0.5, y = onScreen(point[down]) + 0.5;
    stroke(new Path2D(`M${x} 0V${height}M0 ${y}H${width}`), "#ffffff55", 1);
  }
  if (isVolume) {
    const number = sliceNumber(scan, axis, point[axis]);
    titles.push([`${planeName(scan, axis)} ${number} / ${scan.fullShape[axis]}`]);
  }
  if (isLarge && view.masksHidden) titles.push(["Masks hidden (H)"]);
  else if (isLarge && mode !== "both") titles.push([MASK_TITLES[mode]]);
  else if (isLarge) titles.push(...["truth", "predicted"].map(m => [MASK_TITLES[m], review.colours[m]]));
  canvas.ariaLabel = titles.map(([text]) => text).join(", ");
  annotate(context, paneWidth, paneHeight, titles, scan.sides?.[axis] ?? "");

  return (x, y) => {
    const column = Math.floor((x - left) / w * width), row = Math.floor((y - top) / h * height);
    if (column < 0 || row < 0 || column >= width || row >= height) return null;
    return Object.assign([...point], { [across]: column, [down]: onScreen(row) });
  };
}

// The voxel edges around each shown class, as a Map from label to path.
function outlines(labels, { voxels, width, height }, shown) {
  const paths = new Map();
  const at = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? 0 : labels[voxels[y * width + x]]);
  const add = (label, x, y, toX, toY) => {
    if (!shown[label]) return;
    if (!paths.has(label)) paths.set(label, new Path2D());
    paths.get(label).moveTo(x, y);
    paths.get(label).lineTo(toX, toY);
  };
  for (let y = 0; y <= height; y++) for (let x = 0; x <= width; x++) {
    const here = at(x, y), before = at(x - 1, y), above = at(x, y - 1);
    if (here !== before) for (const label of [here, before]) add(label, x, y, x, y + 1);
    if (here !== above) for (const label of [here, above]) add(label, x, y, x + 1, y);
  }
  return paths;
}

// Titles in the corner, and the patient's sides at the left, right, top and bottom.
function annotate(context, width, height, titles, sides) {
  Object.assign(context, { font: "600 12px system-ui, sans-serif", textBaseline: "middle" });
  const write = (text, x, y, align, colour) => {
    const size = context.measureText(text).width + (colour ? 18 : 0), start = x - align * size;
    context.fillStyle = "#000a";
    context.fillRect(start - 4, y - 9, size + 8, 18);
    context.fillStyle = colour ?? "#0000";
    context.fillRect(start, y - 2, 12, 4);
    context.fillStyle = "#e6eaf0";
    context.fillText(text, start + (colour ? 18 : 0), y);
  };
  titles.forEach(([text, colour], line) => write(text, 10, 15 + 18 * line, 0, colour));
  const places = [[12, height / 2], [width - 12, height / 2], [width / 2, 13], [width / 2, height - 13]];
  [...sides].forEach((side, i) => write(side, ...places[i], 0.5));
}
