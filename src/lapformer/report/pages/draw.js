// One pane: a cut of the scan on a canvas, at true proportions.

const toRgb = colour => [1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16));
const CLASS_RGB = review.classes.map(({ colour }) => toRgb(colour));
const DOUBT_COLOURS = ["#c51bd6", "#fffb20"];
const FAINTEST_DOUBT = 13, FULL_DOUBT = 128; // of 255: the winning class has 95% and 50%
const USUAL_OPACITY = 0.45;

class Pane {
  constructor(figure, isLarge) {
    const [caption, canvas] = figure.children;
    Object.assign(this, { figure, caption, canvas, isLarge, axis: 0 });
  }

  // Where the cut lies on the canvas, in CSS pixels.
  placement({ scan, zoom, centre }) {
    const [down, across] = SCREEN_AXES[this.axis], { clientWidth, clientHeight } = this.canvas;
    if (!this.isLarge) [zoom, centre] = [1, [0.5, 0.5, 0.5]];
    const scale = zoom * Math.min(clientWidth / scan.extent[across], clientHeight / scan.extent[down]);
    const width = scan.extent[across] * scale, height = scan.extent[down] * scale;
    const left = clientWidth / 2 - centre[across] * width;
    const top = clientHeight / 2 - (down === 0 ? 1 - centre[down] : centre[down]) * height;
    return { left, top, width, height };
  }

  // The place under a position on the canvas, as a share of the scan's length along each axis.
  placeAt(view, x, y) {
    const [down, across] = SCREEN_AXES[this.axis], { left, top, width, height } = this.placement(view);
    const place = placeOf(view.scan, view.point), fromTop = (y - top) / height;
    return Object.assign(place, { [across]: (x - left) / width, [down]: down === 0 ? 1 - fromTop : fromTop });
  }

  // Null beside the picture.
  voxelAt(view, x, y) {
    const place = this.placeAt(view, x, y);
    if (place.some(share => share < 0 || share >= 1)) return null;
    return place.map((share, axis) => Math.floor(share * view.scan.shape[axis]));
  }

  // `mode` is "predicted", "truth" or "both".
  draw(view, mode) {
    const { scan, point } = view, { canvas, axis } = this, { clientWidth, clientHeight } = canvas;
    canvas.width = clientWidth * devicePixelRatio;
    canvas.height = clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);

    // Dragging and zooming only move the layers, which are slow to make.
    const doubt = showsDoubt(view), state = [view.case.key, axis, point[axis], mode, doubt, view.shown].join();
    if (state !== this.state) Object.assign(this, { state, layers: makeLayers(view, axis, mode) });
    const { plane, picture, fill, lines, heat } = this.layers, { left, top, width, height } = this.placement(view);
    const placing = new DOMMatrix([width / plane.width, 0, 0, height / plane.height, left, top]);
    const paint = (layer, alpha, smooth) => {
      Object.assign(context, { globalAlpha: Math.min(1, alpha), imageSmoothingEnabled: smooth });
      context.drawImage(layer, left, top, width, height);
    };
    const stroke = (path, colour, lineWidth, alpha) => {
      const placed = new Path2D();
      placed.addPath(path, placing);
      Object.assign(context, { strokeStyle: colour, lineWidth, lineCap: "square", globalAlpha: Math.min(1, alpha) });
      context.stroke(placed);
    };

    paint(picture, 1, true);
    const strength = view.opacity / USUAL_OPACITY, filled = !doubt && !view.outline;
    if (!view.masksHidden && (!doubt || view.outlineUnderDoubt)) {
      if (filled) paint(fill, view.opacity, false);
      const thinning = doubt || !this.isLarge || (filled && mode !== "both") ? 0.65 : 1;
      for (const { path, colour, weight } of lines) stroke(path, colour, weight * thinning, doubt ? 0.6 : strength);
    }
    if (doubt) paint(heat, strength, true); // on top, since doubt lies along the outlines
    if (!this.isLarge) {
      const x = point[plane.across] + 0.5, row = point[plane.down] + 0.5;
      const y = plane.upward ? plane.height - row : row;
      stroke(new Path2D(`M${x} 0V${plane.height}M0 ${y}H${plane.width}`), "#fff", 1, 0.33);
    }
    context.globalAlpha = 1;
    markSides(context, clientWidth, clientHeight, scan.sides?.[axis] ?? "");
  }
}

const placeOf = (scan, point) => point.map((index, axis) => (index + 0.5) / scan.shape[axis]);
const showsDoubt = view => view.uncertainty && Boolean(view.scan.uncertainty);

function makeLayers(view, axis, mode) {
  const { scan, shown } = view, { image, channels, uncertainty } = scan;
  const plane = cut(scan, axis, view.point[axis]), { voxels, width, height } = plane;
  const layer = colourAt => {
    const canvas = new OffscreenCanvas(width, height), pixels = new ImageData(width, height);
    voxels.forEach((voxel, pixel) => colourAt(pixels.data, 4 * pixel, voxel));
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    return canvas;
  };
  const tint = (data, at, rgb, alpha = 255) => {
    data.set(rgb, at);
    data[at + 3] = alpha;
  };
  const picture = layer((data, at, voxel) => {
    for (let c = 0; c < 3; c++) data[at + c] = image ? image[voxel * channels + c % channels] : 28;
    data[at + 3] = 255;
  });
  const [sure, unsure] = DOUBT_COLOURS.map(toRgb);
  const heat = showsDoubt(view) && layer((data, at, voxel) => {
    if (uncertainty[voxel] < FAINTEST_DOUBT) return;
    const share = Math.min(1, uncertainty[voxel] / FULL_DOUBT);
    tint(data, at, sure.map((part, c) => part + share * (unsure[c] - part)), 110 + 200 * share);
  });

  const members = scan.members.map(classes => classes.filter(index => shown[index]));
  const outline = mask => outlines(plane, voxel => mask[voxel], members);
  if (mode !== "both") {
    // Nested structures are listed from the outside in, so the innermost gives its colour.
    const mask = scan[mode], colours = members.map(classes => CLASS_RGB[classes.at(-1)]);
    const fill = layer((data, at, voxel) => colours[mask[voxel]] && tint(data, at, colours[mask[voxel]]));
    const lines = [...outline(mask)].map(([index, path]) => ({ path, colour: review.classes[index].colour, weight: 1.6 }));
    return { plane, picture, heat, fill, lines };
  }
  // Two outlines agree even where one organ was taken for another, so that gets a colour of its own.
  const { predicted, truth } = scan, kinds = shownKinds(scan, shown), red = toRgb(review.colours.wrongClass);
  const isWrongClass = voxel => predicted[voxel] && truth[voxel] && kinds[predicted[voxel]] !== kinds[truth[voxel]];
  const fill = layer((data, at, voxel) => isWrongClass(voxel) && tint(data, at, red));
  const styled = (paths, colour, weight) => [...paths.values()].map(path => ({ path, colour, weight }));
  const lines = [
    ...styled(outline(truth), review.colours.truth, 2.6),
    ...styled(outline(predicted), review.colours.predicted, 1.6),
    ...styled(outlines(plane, voxel => (isWrongClass(voxel) ? 1 : 0), [[], [0]]), review.colours.wrongClass, 1.6),
  ];
  return { plane, picture, heat, fill, lines };
}

// The voxel edges around each class, as a Map from class to path. `members` lists each value's classes.
function outlines({ voxels, width, height }, valueAt, members) {
  const paths = new Map();
  const at = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? 0 : valueAt(voxels[y * width + x]));
  const add = (inside, outside, x, y, toX, toY) => {
    for (const index of members[inside]) {
      if (members[outside].includes(index)) continue;
      if (!paths.has(index)) paths.set(index, new Path2D());
      paths.get(index).moveTo(x, y);
      paths.get(index).lineTo(toX, toY);
    }
  };
  const addBetween = (one, other, ...edge) => {
    add(one, other, ...edge);
    add(other, one, ...edge);
  };
  for (let y = 0; y <= height; y++) for (let x = 0; x <= width; x++) {
    const here = at(x, y), before = at(x - 1, y), above = at(x, y - 1);
    if (here !== before) addBetween(here, before, x, y, x, y + 1);
    if (here !== above) addBetween(here, above, x, y, x + 1, y);
  }
  return paths;
}

// The patient's sides at the left, right, top and bottom.
function markSides(context, width, height, sides) {
  Object.assign(context, { font: "600 12px system-ui, sans-serif", textBaseline: "middle", textAlign: "center" });
  const places = [[9, height / 2], [width - 9, height / 2], [width / 2, 9], [width / 2, height - 9]];
  [...sides].forEach((side, i) => {
    const [x, y] = places[i];
    context.fillStyle = "#000a";
    context.fillRect(x - 8, y - 8, 16, 16);
    context.fillStyle = "#e6eaf0";
    context.fillText(side, x, y);
  });
}
