// The sample browser. Text enters the page only as text nodes.

const PAGE = 10;
const byId = (id) => document.getElementById(id);
if (byId("data")) browse(JSON.parse(byId("data").textContent));

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** Every second piece is a repeated token. A hit of `pattern` may run across pieces. */
function marked(pieces, pattern) {
  const found = pattern ? [...pieces.join("").matchAll(pattern)] : [];
  const bounds = found.flatMap((hit) => [hit.index, hit.index + hit[0].length]);
  let start = 0;
  return pieces.flatMap((piece, i) => {
    const cuts = [0, ...bounds.map((at) => Math.max(at - start, 0)), piece.length];
    const parts = cuts.slice(1).flatMap((end, k) => {
      const part = piece.slice(cuts[k], end);
      return part ? [k % 2 ? element("mark", "hit", part) : part] : [];
    });
    start += piece.length;
    return i % 2 ? [element("mark", "repeat", ...parts)] : parts;
  });
}

function browse({ samples, total, systems, texts, metric }) {
  let matches = [];
  let pattern = null;
  const chosen = () => [byId("system"), byId("rival")].flatMap(({ value }) => systems[value] ?? []);
  const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
  const figure = (name, value) => (value ? [`${name} ${value}`] : []);

  function line(role, className, pieces, notes = []) {
    const text = element("span", "text", ...marked(pieces, pattern));
    const after = notes.length ? [element("small", "", notes.join(" · "))] : [];
    return [element("dt", className, role), element("dd", className, text, ...after)];
  }

  function written(role, className, key, notes) {
    const { pieces, trr } = texts[key];
    return line(role, className, pieces, [...figure("maxTRR", trr), ...notes]);
  }

  function outputLines(system, at, role) {
    const output = system.outputs[at];
    const candidates = system.candidates[at].length > 1 ? system.candidates[at] : [];
    const kept = candidates.indexOf(output);
    return [
      ...written(role, "output", output, figure(metric, system.scores[at])),
      ...candidates.flatMap((key, i) =>
        written(`candidate ${i + 1}`, "candidate", key, i === kept ? ["kept"] : []),
      ),
    ];
  }

  function article(at) {
    const { id, source, reference, images } = samples[at];
    const shown = chosen();
    const roles = shown.length > 1 ? ["output A", "output B"] : ["output"];
    const pictures = images.map((src, i) =>
      src
        ? Object.assign(new Image(), { src, alt: `View ${i + 1}` })
        : element("small", "", `View ${i + 1} is missing.`),
    );
    const lines = [
      ...(source ? line("source", "source", [source]) : []),
      ...line("reference", "reference", [reference]),
      ...shown.flatMap((each, i) => outputLines(each, at, roles[i])),
    ];
    const beside = pictures.length ? [element("div", "images", ...pictures)] : [];
    const heading = element("h3", "", "Sample ", ...marked([id], pattern));
    return element("article", "", heading, ...beside, element("dl", "", ...lines));
  }

  function showMore() {
    const list = byId("list");
    const start = list.childElementCount;
    list.append(...matches.slice(start, start + PAGE).map(article));
    byId("more").hidden = list.childElementCount === matches.length;
  }

  function update() {
    const shown = chosen();
    const [system] = shown;
    const wanted = plain(byId("search").value).trim();
    const escaped = wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll(" ", "\\s+");
    pattern = wanted && new RegExp(escaped, "giu");
    const has = (at) => {
      const keys = shown.flatMap((each) => [each.outputs[at], ...each.candidates[at]]);
      const { id, source, reference } = samples[at];
      const all = [id, source, reference, ...keys.map((key) => texts[key].pieces.join(""))];
      return all.some((text) => plain(text).includes(wanted));
    };
    const sort = byId("order").value;
    const order = system.orders[sort];
    matches = (order?.samples ?? [...samples.keys()]).filter(has);
    if (sort === "candidates") {
      matches.sort((a, b) => system.candidates[b].length - system.candidates[a].length);
    }
    let count = `${matches.length} of the split's ${total} samples, from trial ${system.trial}.`;
    if (samples.length < total) {
      count += ` This page holds ${samples.length} of them`;
      count += order ? `, with the first ${order.complete} in this order.` : ".";
    }
    byId("count").textContent = count;
    byId("list").replaceChildren();
    showMore();
  }

  for (const select of [byId("system"), byId("rival")]) {
    select.append(...systems.map((system, i) => new Option(system.name, i)));
  }
  document.querySelector(".controls").addEventListener("input", update);
  byId("more").addEventListener("click", showMore);
  // Going back restores the controls after this script has run, and fires no input event.
  addEventListener("pageshow", () => setTimeout(update));
  update();
}
