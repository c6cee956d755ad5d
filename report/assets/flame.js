// The flame graph. Its frames are buttons, so that the keyboard and screen readers reach them.

const FLAME_ROW_PIXELS = 22;
/** Frames that are narrower than this share, or beyond this count, are drawn only after zooming into their caller. */
const FLAME_NARROWEST = 0.002;
const FLAME_MOST_FRAMES = 2000;
const FLAME_ROOT = makeFrame("in all", "");

class Flame {
  graph = byId("flame-graph");
  nodes = new Map();

  constructor() {
    const node = (event) => this.nodes.get(event.target.closest("button"));
    const move = (next) => (event) => node(event) && next(node(event))?.button?.focus();
    const beside = (step) => (from) => {
      const row = [...this.nodes.values()].filter((other) => other.depth === from.depth);
      return row[row.indexOf(from) + step];
    };
    onKeys(this.graph, {
      ArrowUp: move((from) => from.parent),
      ArrowDown: move((from) => this.childrenOf(from).find((child) => this.nodes.has(child.button))),
      ArrowLeft: move(beside(-1)),
      ArrowRight: move(beside(1)),
      Escape: () => this.zoom(this.root),
    });
    this.graph.onclick = (event) => node(event) && this.zoom(node(event));
    this.graph.onmouseover = (event) => node(event) && this.describe(node(event));
    this.graph.addEventListener("focusin", (event) => node(event) && this.describe(node(event)));
    byId("flame-invert").onchange = () => this.show(this.shown);
    byId("flame-search").oninput = () => this.search();
  }

  /** `shown` is `{holdings, leftOut, empty, colourOf}`: `empty` is the text for no holdings, and `colourOf` gives a holder's class. */
  show(shown) {
    this.shown = shown;
    this.root = this.makeNode(FLAME_ROOT, shown.holdings, null);
    this.draw(this.root);
    this.describe(this.root);
  }

  makeNode(frame, holdings, parent) {
    const purposes = new Set(parent ? holdings.map(({ stack }) => stack.site.purpose) : []);
    const purpose = purposes.size === 1 ? [...purposes][0] : null;
    return { frame, holdings, parent, purpose, depth: parent ? parent.depth + 1 : 0, bytes: sum(holdings.map((one) => one.bytes)) };
  }

  childrenOf(node) {
    if (node.children) return node.children;
    const [groups, index] = [new Map(), byId("flame-invert").checked ? node.depth : -1 - node.depth];
    for (const holding of node.holdings) {
      const frame = holding.stack.frames.at(index);
      if (frame) (groups.get(frame) ?? groups.set(frame, []).get(frame)).push(holding);
    }
    node.children = [...groups].map(([frame, holdings]) => this.makeNode(frame, holdings, node));
    return node.children.sort((first, second) => second.bytes - first.bytes);
  }

  zoom(node) {
    this.draw(node);
    node.button?.focus({ preventScroll: true });
  }

  draw(top) {
    this.nodes.clear();
    for (let caller = top.parent; caller; caller = caller.parent) this.place(caller, 0, 1).classList.add("caller");
    const queue = top.bytes > 0 ? [[top, 0]] : [];
    let depth = 0;
    for (let [node, left] of queue) {
      this.place(node, left / top.bytes, node.bytes / top.bytes).tabIndex = node === top ? 0 : -1;
      depth = node.depth;
      for (const child of this.childrenOf(node)) {
        if (child.bytes < top.bytes * FLAME_NARROWEST || queue.length >= FLAME_MOST_FRAMES) break;
        queue.push([child, left]);
        left += child.bytes;
      }
    }
    const rows = element("div", this.nodes.size ? [...this.nodes.keys()] : element("p.note", this.shown.empty));
    rows.style.height = `${(depth + 1) * FLAME_ROW_PIXELS}px`;
    this.graph.replaceChildren(rows);
    this.search();
  }

  place(node, left, width) {
    const { frame, holdings, bytes, depth } = node;
    const colour = this.shown.colourOf(holdings[0].stack.site);
    node.button = element("button", `${frame.name} `, element("b", size(bytes)), element("span", ` ${frame.shortPlace}`));
    // A library's frames say little, so a purpose such as "KV cache" is written on the outermost frame that has no other.
    if (node.purpose && node.purpose !== node.parent?.purpose) node.button.prepend(element("b", `${node.purpose}: `));
    if (colour && holdings.every(({ stack }) => this.shown.colourOf(stack.site) === colour)) node.button.classList.add(colour);
    node.button.tabIndex = -1;
    Object.assign(node.button.style, { left: `${left * 100}%`, width: `${width * 100}%`, top: `${depth * FLAME_ROW_PIXELS}px` });
    this.nodes.set(node.button, node);
    return node.button;
  }

  describe({ frame, bytes, holdings }) {
    const count = sum(holdings.map((one) => one.count ?? 0));
    const amount = `${size(bytes)}${count ? ` in ${counted(count, "allocation")}` : ""}, ${percent(bytes, this.root.bytes)}`;
    byId("flame-detail").replaceChildren(element("span", bytes > 0 && [element("b", amount), " ", ...frameInFull(frame)]));
  }

  search() {
    const wanted = byId("flame-search").value.trim().toLowerCase();
    for (const [button, { frame }] of this.nodes) button.classList.toggle("match", !!wanted && frame.words.includes(wanted));
    this.graph.classList.toggle("searched", !!wanted);
    const { holdings, leftOut } = this.shown;
    const found = wanted && sum(holdings.filter(({ stack }) => stackWords(stack).includes(wanted)).map((one) => one.bytes));
    byId("flame-note").textContent =
      (wanted ? `Stacks that match have ${size(found)}, ${percent(found, this.root.bytes)}. ` : "") +
      (leftOut ? `Left out: ${counted(leftOut, "smaller stack")}.` : "");
  }
}

