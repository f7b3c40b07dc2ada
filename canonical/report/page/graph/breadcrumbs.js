// Says where the view is: the groups around a box. Each open one has a button that closes it.

class Breadcrumbs {
  constructor(onClose) {
    this.onClose = onClose;
    this.element = html("nav", { class: "breadcrumbs", "aria-label": "Groups around this place" });
  }

  show(item) {
    if (item === this.item) return;
    this.item = item;
    const crumb = (group) =>
      html(
        "button",
        { title: `Close ${group.label}`, onclick: () => this.onClose(group) },
        html("span", {}, group.label),
        " ×",
      );
    const groups = groupsAround(item).reverse();
    const name = item.label ?? item.name;
    this.element.replaceChildren(
      ...groups.map(crumb),
      html("span", { class: "here", title: name }, html("bdi", {}, name)),
    );
  }
}
