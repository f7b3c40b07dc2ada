// One graph's nodes and groups, and which groups are open. An item is a node or a group.

const MAX_BOXES_AT_FIRST = 160;
const SMALL_GROUP_SIZE = 6;

const isGroup = (item) => item.members !== undefined;

/** The groups around an item, from the innermost out, without the root. */
function groupsAround(item) {
  const groups = [];
  for (let group = item.parent; group.parent; group = group.parent) groups.push(group);
  return groups;
}

/** What is drawn for an item: the outermost closed group around it, or else itself. */
const shownAs = (item) => groupsAround(item).findLast((group) => !group.isOpen) ?? item;

const nodesIn = (item) => (isGroup(item) ? item.members.flatMap(nodesIn) : [item]);

/** The nodes and closed groups that are drawn in an item's place. */
const boxesIn = (item) => (item.isOpen ? item.members.flatMap(boxesIn) : [item]);

/** The frames of a loop or a conditional, and small inner groups, need no click of their own. */
const opensWithParent = (group) =>
  group.kind === "region" || (group.depth > 1 && group.size <= SMALL_GROUP_SIZE);

/** A short name for a run of members, which has no label of its own. */
function runLabel(members) {
  const layer = (item) => item.label ?? (item.name.split("/").slice(-2)[0] || item.op);
  const [first, last] = [members[0], members.at(-1)];
  const ends = [first.ends?.[0] ?? layer(first), last.ends?.[1] ?? layer(last)];
  return { ends, label: ends.join(" … ") };
}

class Picture {
  constructor(id, { nodes, tree }) {
    this.id = id;
    this.nodes = nodes;
    this.groups = [];
    // Groups that are open only to show the selection, and close again when it moves on.
    this.peeked = [];
    for (const node of nodes) {
      node.sources = node.reads.map((number) => nodes[number]);
      node.readers = [];
      for (const source of node.sources) source.readers.push(node);
    }
    this.root = this.adopt({ label: "", members: tree }, null, 0);
    this.root.isOpen = true;
    this.openWhileSmall();
  }

  adopt(member, parent, depth) {
    const item = typeof member === "number" ? this.nodes[member] : member;
    Object.assign(item, { picture: this, parent, depth, size: Number(item.kind === "operator") });
    if (!isGroup(item)) return item;
    item.members = item.members.map((inner) => this.adopt(inner, item, depth + 1));
    item.size = item.members.reduce((sum, inner) => sum + inner.size, 0);
    if (item.kind === "run") Object.assign(item, runLabel(item.members));
    if (parent) this.groups.push(item);
    return item;
  }

  /** Opens the groups level by level, for as long as the picture stays small. */
  openWhileSmall() {
    for (const group of this.groups) group.isOpen = opensWithParent(group);
    for (;;) {
      const closed = boxesIn(this.root).filter(isGroup);
      for (const group of closed) group.isOpen = true;
      if (closed.length && boxesIn(this.root).length <= MAX_BOXES_AT_FIRST) continue;
      for (const group of closed) group.isOpen = false;
      return;
    }
  }

  /** Opens the groups around the items until the next peek. Says whether anything changed. */
  peek(items) {
    const needed = new Set(items.flatMap(groupsAround));
    const spent = this.peeked.filter((group) => !needed.has(group));
    const closed = [...needed].filter((group) => !group.isOpen);
    for (const group of spent) group.isOpen = false;
    for (const group of closed) group.isOpen = true;
    this.peeked = [...this.peeked.filter((group) => needed.has(group)), ...closed];
    return spent.length + closed.length > 0;
  }

  /** Keeps open what has been peeked into, since the user is now working there. */
  keepOpen() {
    this.peeked = [];
  }

  /** Each edge between two boxes, once. */
  shownEdges() {
    const targets = new Map();
    for (const node of this.nodes) {
      const to = shownAs(node);
      for (const from of node.sources.map(shownAs)) {
        if (from !== to) entryOf(targets, from, () => new Set()).add(to);
      }
    }
    return [...targets].flatMap(([from, all]) => [...all].map((to) => ({ from, to })));
  }
}

/** Turns the numbers by which two pictures refer to each other into their nodes. */
function linkPictures(before, after) {
  for (const [own, other] of [
    [before, after],
    [after, before],
  ]) {
    for (const node of own.nodes)
      node.counterparts = (node.counterparts ?? []).map((n) => other.nodes[n]);
  }
}

/** The nodes of the other picture that stand for an item. */
function counterpartsOf(item) {
  const nodes = nodesIn(item);
  // The nearest survivor of a removed node often lies outside what its group became.
  const kept = nodes.filter((node) => (node.fate ?? "kept") === "kept");
  return [...new Set((kept.length ? kept : nodes).flatMap((node) => node.counterparts))];
}
