// Draws the scene that a canvas carries, and turns it by dragging or with the arrow keys.
// Lengths are box diagonals from the box's center.
"use strict";

const TURN_PER_PIXEL = 0.01; // rad
const KEY_STEPS = { ArrowLeft: [-10, 0], ArrowRight: [10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] };
const LAMP = [-0.4, 0.6, 0.7]; // right, up and towards the viewer
const FILL = 0.48; // of the canvas' shorter side, up to the scene's farthest point

// A function from a point to its pixel and its nearness, for a camera far away.
function projection({ azimuth, elevation }, scale, width, height) {
  const [ca, sa] = [Math.cos(azimuth), Math.sin(azimuth)];
  const [ce, se] = [Math.cos(elevation), Math.sin(elevation)];
  return ([x, y, z]) => {
    const forward = ca * x + sa * y;
    return [
      width / 2 + scale * (ca * y - sa * x),
      height / 2 - scale * (ce * z - se * forward),
      ce * forward + se * z,
    ];
  };
}

function line(pen, from, to, color, width) {
  Object.assign(pen, { strokeStyle: color, lineWidth: width, lineCap: "round" });
  pen.beginPath();
  pen.moveTo(from[0], from[1]);
  pen.lineTo(to[0] + 0.01, to[1]); // a corner's state has no length, and is to show as a dot
  pen.stroke();
}

function drawBox(pen, corners, colors) {
  corners.forEach((corner, index) => {
    for (const bit of [1, 2, 4]) {
      if (!(index & bit)) line(pen, corner, corners[index | bit], colors.box, 1);
    }
  });
}

// The triangles that face the camera, from back to front, and darker where they turn away.
function drawSurface(pen, scene, project, scale, colors) {
  const points = scene.vertices.map(project);
  const nearness = (corners) => corners[0][2] + corners[1][2] + corners[2][2];
  const triangles = scene.triangles.map((triangle) => triangle.map((index) => points[index]));
  for (const [a, b, c] of triangles.sort((one, other) => nearness(one) - nearness(other))) {
    const [u, v] = [b, c].map((p) => [p[0] - a[0], a[1] - p[1], scale * (p[2] - a[2])]);
    const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
    if (normal[2] <= 0) continue;
    const lit = LAMP.reduce((sum, x, axis) => sum + x * normal[axis], 0) / Math.hypot(...normal);
    const color = `color-mix(in srgb, ${colors.surface} ${Math.round(80 + 20 * lit)}%, black)`;
    Object.assign(pen, { fillStyle: color, strokeStyle: color, lineWidth: 1, lineJoin: "round" });
    pen.beginPath();
    for (const [x, y] of [a, b, c, a]) pen.lineTo(x, y);
    pen.fill();
    pen.stroke(); // which closes the seams
  }
}

function drawSymmetry(pen, name, [from, to], colors) {
  pen.setLineDash([10, 4, 1, 4]);
  line(pen, from, to, colors.symmetry, 2);
  pen.setLineDash([]);
  write(pen, name, to[0], to[1] - 6, colors.symmetry, colors);
}

function write(pen, text, x, y, color, colors) {
  Object.assign(pen, { font: "13px system-ui, sans-serif", textAlign: "center", lineJoin: "round" });
  Object.assign(pen, { fillStyle: color, strokeStyle: colors.card, lineWidth: 4 });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

// Firm and near states are drawn stronger.
function drawStates(pen, scene, project, colors) {
  scene.starts.forEach((start, index) => {
    const [from, firmness] = [project(start), scene.firmness[index]];
    pen.globalAlpha = (0.15 + 0.85 * firmness) * Math.min(Math.max(0.8 + from[2], 0.3), 1);
    line(pen, from, project(scene.ends[index]), colors.taught, 1 + 1.5 * firmness);
  });
  pen.globalAlpha = 1;
}

function drawFrame(pen, name, [origin, ...tips], strong, colors) {
  tips.forEach((tip, axis) => {
    line(pen, origin, tip, colors["xyz"[axis]], strong ? 3 : 1);
    if (strong) write(pen, "xyz"[axis], tip[0] + 8, tip[1] - 4, colors["xyz"[axis]], colors);
  });
  write(pen, name, origin[0], origin[1] + (strong ? 18 : -8), strong ? colors.ink : colors.faint, colors);
}

function draw(canvas, scene, view) {
  const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  Object.assign(canvas, { width: width * ratio, height: height * ratio });
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  const style = getComputedStyle(canvas);
  const names = ["box", "card", "faint", "ink", "surface", "symmetry", "taught", "x", "y", "z"];
  const colors = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const outermost = [...scene.corners, ...[...scene.frames, ...scene.symmetries].flatMap((each) => each.points)];
  const radius = Math.max(...outermost.map((point) => Math.hypot(...point)));
  const scale = (2 ** view.zoom * FILL * Math.min(width, height)) / radius;
  const project = projection(view, scale, width, height);
  drawSurface(pen, scene, project, scale, colors);
  drawBox(pen, scene.corners.map(project), colors);
  drawStates(pen, scene, project, colors);
  scene.symmetries.forEach(({ name, points }) => drawSymmetry(pen, name, points.map(project), colors));
  scene.frames.forEach(({ name, points }, index) =>
    drawFrame(pen, name, points.map(project), index === scene.frames.length - 1, colors),
  );
}

function show(canvas) {
  const scene = JSON.parse(canvas.dataset.scene);
  const view = { azimuth: -1.0, elevation: 0.55, zoom: 0 };
  const redraw = () => draw(canvas, scene, view);
  const turn = (right, down) => {
    view.azimuth -= TURN_PER_PIXEL * right;
    view.elevation = Math.min(Math.max(view.elevation + TURN_PER_PIXEL * down, -Math.PI / 2), Math.PI / 2);
    redraw();
  };
  let last;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!canvas.hasPointerCapture(event.pointerId) || event.pointerId !== last.pointerId) return;
    turn(event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  });
  canvas.addEventListener("keydown", (event) => {
    if (!(event.key in KEY_STEPS)) return;
    event.preventDefault();
    turn(...KEY_STEPS[event.key]);
  });
  canvas.parentElement.querySelector("input").addEventListener("input", (event) => {
    view.zoom = event.target.valueAsNumber;
    redraw();
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  new ResizeObserver(redraw).observe(canvas.parentElement);
}

document.querySelectorAll("canvas[data-scene]").forEach(show);
