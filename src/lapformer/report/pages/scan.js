// Loading a packed case, and finding things in it. Arrays are flat (slices, rows, columns).

// For a cut across each axis: the axes that run down and across the screen.
const SCREEN_AXES = [[1, 2], [0, 2], [0, 1]];
const received = new Map();
const receiveCase = (key, packed) => received.set(key, packed);

async function loadScan(key) {
  const script = document.createElement("script");
  const packed = await new Promise((resolve, reject) => {
    script.src = `${review.assets}/case-${key}.js`;
    script.onload = () => { resolve(received.get(key)); received.delete(key); };
    script.onerror = () => reject(new Error(`Keep the folder ${review.assets} beside this page.`));
    document.head.append(script);
  }).finally(() => script.remove());
  const { shape } = packed, channels = packed.colour ? 3 : 1;
  const [image, uncertainty, predicted, truth] = await Promise.all([
    packed.image && decodeSlices(packed.image, shape, channels),
    packed.uncertainty && decodeSlices(packed.uncertainty, shape, 1),
    inflate(packed.predicted),
    packed.truth && inflate(packed.truth),
  ]);
  const strides = [shape[1] * shape[2], shape[2], 1];
  return { ...packed, channels, strides, image, uncertainty, predicted, truth };
}

function toBlob(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Blob([bytes]);
}

async function inflate(base64) {
  const stream = toBlob(base64).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  return review.classes.length < 256 ? new Uint8Array(buffer) : new Uint16Array(buffer);
}

async function decodeSlices(jpegs, [slices, rows, columns], channels) {
  const values = new Uint8Array(slices * rows * columns * channels);
  const context = new OffscreenCanvas(columns, rows).getContext("2d", { willReadFrequently: true });
  await Promise.all(jpegs.map(async (jpeg, slice) => {
    const bitmap = await createImageBitmap(toBlob(jpeg));
    context.drawImage(bitmap, 0, 0);
    bitmap.close();
    const rgba = context.getImageData(0, 0, columns, rows).data;
    for (let from = 0, to = slice * rows * columns * channels; from < rgba.length; from += 4) {
      for (let channel = 0; channel < channels; channel++) values[to++] = rgba[from + channel];
    }
  }));
  return values;
}

// The flat index behind each pixel of a cut, as it lies on the screen: the head is at the top.
function cut(scan, axis, index) {
  const [down, across] = SCREEN_AXES[axis], { shape, strides } = scan;
  const height = shape[down], width = shape[across], upward = down === 0;
  const voxels = new Uint32Array(width * height);
  for (let y = 0, pixel = 0; y < height; y++) {
    const start = index * strides[axis] + (upward ? height - 1 - y : y) * strides[down];
    for (let x = 0; x < width; x++) voxels[pixel++] = start + x * strides[across];
  }
  return { voxels, width, height, down, across, upward };
}

// A slice's number in the file, counted from 1, whatever was flipped or thinned for display.
function sliceNumber(scan, axis, index) {
  const count = scan.fullShape[axis], source = Math.floor((index + 0.5) * count / scan.shape[axis]);
  return scan.flipped.includes(axis) ? count - source : source + 1;
}

// A point on the slice with the most wrong voxels of the `shown` classes; failing that, the most
// uncertainty; failing that, the most of those classes.
function worstPoint(scan, axis, shown) {
  const { predicted, truth, uncertainty, shape: [slices, rows, columns] } = scan;
  const other = truth ?? predicted;
  const measures = [
    truth && (i => (predicted[i] !== truth[i] ? 1 : 0)),
    uncertainty && (i => uncertainty[i]),
    () => 1,
  ];
  const peak = sums => sums.reduce((best, sum, i) => (sum > sums[best] ? i : best), 0);
  for (const measure of measures.filter(Boolean)) {
    const sums = new Float64Array(scan.shape[axis]);
    for (let z = 0, i = 0; z < slices; z++) for (let y = 0; y < rows; y++) {
      for (let x = 0; x < columns; x++, i++) {
        if (shown[predicted[i]] | shown[other[i]]) sums[axis === 0 ? z : axis === 1 ? y : x] += measure(i);
      }
    }
    const index = peak(sums);
    if (!sums[index]) continue;
    // Within that slice: the middle of what was counted on the row that has the most.
    const { voxels, width, height } = cut(scan, axis, index);
    const counted = y => voxels.subarray(y * width, (y + 1) * width)
      .filter(i => (shown[predicted[i]] | shown[other[i]]) && measure(i));
    const row = counted(peak(Array.from({ length: height }, (_, y) => counted(y).length)));
    return scan.strides.map((stride, a) => Math.floor(row[row.length >> 1] / stride) % scan.shape[a]);
  }
  return scan.shape.map(size => size >> 1);
}
