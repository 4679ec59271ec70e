// Loading a packed case, and finding things in it. Arrays are flat (slices, rows, columns).

// For a cut across each axis: the axes that run down and across the screen.
const SCREEN_AXES = [[1, 2], [0, 2], [0, 1]];
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const received = new Map();
const receiveCase = (key, packed) => received.set(key, packed);

// Fails with a message for the reader.
async function loadScan(key) {
  const script = document.createElement("script"), file = `${review.assets}/case-${key}.js`;
  const silence = event => event.preventDefault(); // a file that was cut short is a syntax error
  addEventListener("error", silence);
  const isThere = await new Promise(resolve => {
    Object.assign(script, { src: file, onload: () => resolve(true), onerror: () => resolve(false) });
    document.head.append(script);
  });
  removeEventListener("error", silence);
  script.remove();
  if (!isThere) throw new Error(`${file} is missing. Keep the folder ${review.assets} beside this page.`);
  try {
    return await unpack(received.get(key));
  } catch {
    throw new Error(`${file} is damaged. Copy it again, or write the page anew.`);
  } finally {
    received.delete(key);
  }
}

// A mask's values are positions in `members`, which lists the classes that such a voxel is in.
async function unpack(packed) {
  const { shape, members } = packed, channels = packed.colour ? 3 : 1;
  const strides = [shape[1] * shape[2], shape[2], 1];
  const readMask = async base64 => {
    const mask = new (members.length <= 256 ? Uint8Array : Uint16Array)(await inflate(base64));
    if (mask.length !== shape[0] * strides[0]) throw new RangeError();
    return mask;
  };
  const [image, uncertainty, predicted, truth] = await Promise.all([
    packed.image && decodeSlices(packed.image, shape, channels),
    packed.uncertainty && decodeSlices(packed.uncertainty, shape, 1),
    readMask(packed.predicted),
    packed.truth && readMask(packed.truth),
  ]);
  return { ...packed, channels, strides, image, uncertainty, predicted, truth };
}

function toBlob(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Blob([bytes]);
}

function inflate(base64) {
  const stream = toBlob(base64).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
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

// The reverse: the slice that is shown for a number in the file.
function sliceIndex(scan, axis, number) {
  const count = scan.fullShape[axis], source = scan.flipped.includes(axis) ? count - number : number - 1;
  return clamp(Math.floor((source + 0.5) * scan.shape[axis] / count), 0, scan.shape[axis] - 1);
}

// For each mask value, a number that is equal where the `shown` classes are, and 0 without any.
function shownKinds(scan, shown) {
  const keys = scan.members.map(classes => classes.filter(index => shown[index]).join());
  return Uint16Array.from(keys, key => keys.indexOf(key));
}

// A point on the slice with the most wrong voxels of the `shown` classes; failing that, the most
// uncertainty; failing that, the most of those classes. Null if the scan has none of them.
function worstPoint(scan, axis, shown) {
  const { predicted, truth, uncertainty, shape: [slices, rows, columns] } = scan;
  const other = truth ?? predicted, kinds = shownKinds(scan, shown);
  const isShown = i => kinds[predicted[i]] | kinds[other[i]];
  const measures = [
    truth && (i => (kinds[predicted[i]] !== kinds[truth[i]] ? 1 : 0)),
    uncertainty && (i => uncertainty[i]),
    () => 1,
  ];
  const peak = sums => sums.reduce((best, sum, i) => (sum > sums[best] ? i : best), 0);
  for (const measure of measures.filter(Boolean)) {
    const sums = new Float64Array(scan.shape[axis]);
    for (let z = 0, i = 0; z < slices; z++) for (let y = 0; y < rows; y++) {
      for (let x = 0; x < columns; x++, i++) {
        if (isShown(i)) sums[axis === 0 ? z : axis === 1 ? y : x] += measure(i);
      }
    }
    const index = peak(sums);
    if (!sums[index]) continue;
    // Within that slice: the middle of what was counted on the row that has the most.
    const { voxels, width, height } = cut(scan, axis, index);
    const counted = y => voxels.subarray(y * width, (y + 1) * width).filter(i => isShown(i) && measure(i));
    const row = counted(peak(Array.from({ length: height }, (_, y) => counted(y).length)));
    return scan.strides.map((stride, a) => Math.floor(row[row.length >> 1] / stride) % scan.shape[a]);
  }
  return null;
}
