"""Playwright locators, mostly by accessible role and name."""


def find_button(container, name):
    return container.get_by_role("button", name=name, exact=True)


def find_link(container, name):
    return container.get_by_role("link", name=name, exact=True)


def find_field(container, label):
    return container.get_by_label(label, exact=True)


def find_region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def find_row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def find_node(page, name):
    return page.locator(".node").filter(has=page.locator("strong").get_by_text(name, exact=True))


def find_flow_state(page):
    return page.get_by_role("group", name="State of the flow")


def submit_dialog(page, action):
    """Click the button labelled `action` in the open dialog."""
    find_button(page.get_by_role("dialog"), action).click()
