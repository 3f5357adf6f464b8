// The samples that the page remembers, by column.

export const CAPACITY = 2 ** 18; // rows; when it is full, the older half goes

export class Samples {
  times = new Float64Array(CAPACITY);
  columns = new Map();
  length = 0;

  get firstTime() {
    return this.times[0];
  }

  get lastTime() {
    return this.times[Math.max(this.length - 1, 0)];
  }

  /** Each row of a batch is the time and then its named values, as float64 in base 64. */
  add({ names, rows }) {
    const numbers = decoded(rows);
    const width = 1 + names.length;
    const count = numbers.length / width;
    if (this.length + count > CAPACITY) this.#forgetOlderHalf();
    const columns = [this.times, ...names.map((name) => this.#column(name))];
    columns.forEach((column, place) => {
      for (let row = 0; row < count; row++) column[this.length + row] = numbers[row * width + place];
    });
    this.length += count;
  }

  /** The first row at or after a time, or else the last. */
  rowAt(time) {
    let low = 0;
    let high = this.length - 1;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.times[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  valueAt(name, time) {
    return this.columns.get(name)?.[this.rowAt(time)] ?? NaN;
  }

  /**
   * Splits the rows between two times into stretches of about a pixel, as [first, end).
   * An empty stretch marks a gap of more than `gapSeconds`.
   */
  stretches(from, to, pixels, gapSeconds) {
    const pixelSeconds = (to - from) / pixels;
    const end = Math.min(this.rowAt(to) + 1, this.length);
    const found = [];
    for (let first = Math.max(this.rowAt(from) - 1, 0); first < end;) {
      // Edges lie at fixed times, so that the picture does not shimmer as it scrolls.
      const edge = (Math.floor(this.times[first] / pixelSeconds) + 1) * pixelSeconds;
      let next = first + 1;
      while (next < end && this.times[next] < edge) next++;
      found.push([first, next]);
      if (next < end && this.times[next] - this.times[next - 1] > gapSeconds) found.push([next, next]);
      first = next;
    }
    return found;
  }

  /** Two times for each stretch. */
  timesOf(stretches) {
    return stretches.flatMap(([first, end]) => [this.times[first], this.times[Math.max(end - 1, first)]]);
  }

  /** The two extremes of each stretch, in their order, so that no spike is lost. Null is no value. */
  extremesOf(name, stretches) {
    const column = this.columns.get(name) ?? [];
    const points = [];
    for (const [first, end] of stretches) {
      let lowest = first;
      let highest = first;
      for (let row = first + 1; row < end; row++) {
        if (column[row] < column[lowest]) lowest = row;
        if (column[row] > column[highest]) highest = row;
      }
      for (const row of [Math.min(lowest, highest), Math.max(lowest, highest)]) {
        points.push(end > first && Number.isFinite(column[row]) ? column[row] : null);
      }
    }
    return points;
  }

  #column(name) {
    if (!this.columns.has(name)) this.columns.set(name, new Float32Array(CAPACITY).fill(NaN));
    return this.columns.get(name);
  }

  #forgetOlderHalf() {
    const dropped = Math.max(this.length - CAPACITY / 2, 0);
    for (const column of [this.times, ...this.columns.values()]) {
      column.copyWithin(0, dropped, this.length).fill(NaN, this.length - dropped);
    }
    this.length -= dropped;
  }
}

function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float64Array(bytes.buffer);
}
