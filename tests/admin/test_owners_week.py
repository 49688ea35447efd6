"""An owner's week in a real browser, from the server's first start."""

import json
import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.admin import PASSWORD, PHONE, check_accessible
from tests.support.admin_scene import expose
from tests.support.servers import Server, answer
from tests.support.waiting import eventually

USERS = [f"user-{number}" for number in range(1_000)]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()
    getattr(page, "page", page).wait_for_load_state()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def choose_from_menu(page, name):
    page.get_by_text("More", exact=True).click()
    follow(page, name)


def fill(scope, **values):
    for label, value in values.items():
        scope.get_by_label(label.replace("_", " "), exact=True).fill(value)


def shows(page, text):
    expect(page.locator("body")).to_contain_text(
        re.compile(r"\s*".join(map(re.escape, text.split())))
    )


def copy(page, label):
    button = page.get_by_role("button", name=f"Copy: {label}", exact=True)
    code = page.locator(".snippet", has=button).locator("code").text_content()
    button.click()
    eventually(lambda: page.evaluate("navigator.clipboard.readText()") == code)
    return code


@pytest.fixture
def fresh_server(tmp_path):
    with Server(tmp_path) as server:
        yield server


def set_up_the_team(server, admin, owner):
    admin.goto(server.setup_link())
    fill(admin, Email="admin@example.com", Name="Admin", Password="short")
    press(admin, "Save and sign in")
    expect(admin.get_by_label("Password")).to_have_accessible_description(re.compile("at least 12"))
    fill(admin, Password=PASSWORD)
    press(admin, "Save and sign in")
    follow(admin, "People")
    fill(admin, Email="owner@example.com")
    press(admin, "Invite")
    owner.goto(admin.locator(".snippet code").inner_text())
    fill(owner, Name="Owner", Password=PASSWORD)
    press(owner, "Save and sign in")
    follow(admin, "Tokens")
    fill(admin, Name="shop")
    press(admin, "Create token")
    return admin.locator(".snippet code").inner_text().partition("=")[2]


def create_the_experiment(page):
    follow(page, "Layers")
    follow(page, "New layer")
    fill(page, Key="cart")
    press(page, "Create layer")
    follow(page, "Experiments")
    follow(page, "New experiment")
    fill(page, Name="One-page checkout", Key="checkout", Hypothesis="Fewer give up.", Traffic="50")
    page.get_by_label("Layer").select_option("cart")
    fill(page.get_by_role("group", name="Group 2"), Payload="<script>")
    press(page, "Add an any/all set")
    first, second = (page.get_by_role("group", name=f"Condition {n}") for n in (1, 2))
    expect(first.get_by_label("Attribute")).to_be_focused()
    fill(first, Attribute="country", Value="US, DE")
    fill(second, Attribute="bot")
    second.get_by_label("Operator").select_option(label="is not set")
    press(page, "Add a sampler")
    fill(
        page.get_by_role("group", name="Sampler 3"),
        Sampler_key="refunds",
        Only_events_named="refund",
    )
    press(page, "Calculate")
    shows(page, "119,728 59,864 in each group Duration 24 days")
    press(page, "Create draft")
    expect(page.get_by_label("Payload").last).to_be_focused()
    check_accessible(page)
    page.keyboard.press("Control+A")
    page.keyboard.type('"<script>"')
    press(page, "Create draft")
    shows(page, "This is a draft")
    shows(page, '"<script>"')
    shows(page, "(country is one of US, DE or bot is not set)")
    shows(page, "only refund")


def check_and_start(server, page):
    follow(page, "QA")
    fill(page, User_to_override="007")
    page.get_by_label("Group", exact=True).select_option("treatment")
    press(page, "Add override")
    shows(page, "The override is added")
    fill(page, User_id="007")
    press(page, "Try this user")
    shows(page, "It is a draft. If it were running: treatment By an override")
    follow(page, "Start")
    shows(page, "Enter 50%")
    press(page, "Start")
    follow(page, "QA")
    inside = next(
        u for u, group in zip(USERS, server.groups("checkout", USERS), strict=True) if group
    )
    fill(page, User_id=inside, country="US", bot="yes")
    press(page, "Try this user")
    shows(page, "Assigned by the salt")
    press(page, "Remove")
    press(page.get_by_role("dialog"), "Remove")
    shows(page, "The override is removed")
    follow(page, "Health")
    shows(page, "Nobody has been exposed yet")


def ramp_and_paste_the_code(page, token):
    follow(page, "Ramp")
    page.get_by_role("slider").press("End")
    shows(page, "Enter 50%")
    fill(page, Reason="No errors so far")
    press(page, "Save traffic")
    follow(page, "Code")
    for label, runner in (("Python", sys.executable), ("curl", "bash")):
        code = copy(page, label)
        code = code.replace(", expose=False", "").replace(', "expose": false', "")  # For real.
        env = os.environ | {"ASSIGN_TOKEN": token}
        done = subprocess.run([runner, "-c", code], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["group"]


def watch_its_health(server, page, group):
    follow(page, "Health")
    shows(page, "No fault found, but it is too early to tell")
    shows(page, "Exposed users 1 Each")
    groups = server.groups("checkout", USERS)
    expose(server.service, "checkout", USERS, [g if g == group else None for g in groups], days=0)
    other = next(g for g in groups if g != group)
    expose(server.client("service", "old-app"), "checkout", ["user-42"], [other])
    page.reload()
    shows(page, f"{other} has 1 user, where")
    shows(page, "1 user saw more than one group")
    expect(page.get_by_role("region", name="Senders of mismatches")).to_contain_text("old-app")
    follow(page, "user-42")
    shows(page, f"{other} Differs")
    shows(page, f"belongs to {group}")
    follow(page, "Experiments")
    page.keyboard.press("/")
    page.keyboard.type("absent")
    shows(page, "Nothing matches")
    page.get_by_role("searchbox").fill("one-page")
    expect(page.get_by_role("row", name="One-page checkout")).to_contain_text("Mismatches")
    follow(page, "One-page checkout")


def repair_and_finish(server, page):
    choose_from_menu(page, "Pause")
    shows(page, "Leave 100% about")
    press(page, "Pause")
    choose_from_menu(page, "Restart")
    press(page, "Restart")
    follow(page, "Resume")
    press(page, "Resume")
    choose_from_menu(page, "Reweight")
    fill(page, control="40", treatment="60")
    shows(page, "Change group 10%")
    press(page, "Save weights")
    choose_from_menu(page, "Stop")
    page.get_by_role("radio", name="Everyone").check()
    page.get_by_role("radio", name="treatment").check()
    shows(page, "Change group 40%")
    press(page, "Stop")
    shows(page, "Say what was decided")
    fill(page, Decision="It ships.")
    press(page, "Stop")
    shows(page, "Stopped. Everyone gets treatment. It ships.")
    assert set(server.groups("checkout", USERS)) == {"treatment"}
    follow(page, "Archive")
    press(page, "Archive")
    page.get_by_label("Experiment").get_by_role("link", name="History").click()
    shows(page, "No errors so far Traffic was 50% now 100%")
    choose_from_menu(page, "Clone")
    press(page, "Create draft")
    shows(page, "One-page checkout (copy)")
    follow(page, "cart")
    expect(page.get_by_role("row", name="checkout-copy")).to_contain_text("0–100%")


def test_the_owners_week(fresh_server, open_page):
    server = fresh_server
    admin = open_page(server)
    owner = open_page(server, permissions=["clipboard-read", "clipboard-write"])
    token = set_up_the_team(server, admin, owner)
    create_the_experiment(owner)
    check_and_start(server, owner)
    watch_its_health(server, owner, ramp_and_paste_the_code(owner, token))
    repair_and_finish(server, owner)
    phases = answer(server.admin.get("/v1/experiments/checkout"))["phases"]
    assert [phase["cause"] for phase in phases] == ["created", "restarted", "reallocated"]

    admin.set_viewport_size(PHONE)
    admin.get_by_role("row", name="shop").get_by_role("button", name="Revoke").click()
    check_accessible(admin)
    press(admin.get_by_role("dialog"), "Revoke")
    shows(admin, "The token shop is revoked")
    refused = server.admin.get("/v1/config", headers={"Authorization": f"Bearer {token}"})
    assert refused.status_code == 401
    press(admin, "Menu")
    follow(admin, "People")
    press(admin, "Disable")
    press(admin.get_by_role("dialog"), "Disable")
    shows(admin, "Owner is disabled")
    owner.reload()
    expect(owner.get_by_role("heading")).to_have_text("Sign in")


def test_a_form_works_without_javascript(sqlite_server, staff, open_page):
    page = open_page(sqlite_server, staff("editor"), java_script_enabled=False)
    page.goto(f"experiments/{sqlite_server.create()['key']}/edit")
    press(page, "Add a group")
    fill(page.get_by_role("group", name="Group 3"), Group_key="third")
    press(page, "Save changes")
    shows(page, "Change group 33.33%")
    press(page, "Confirm and save")
    shows(page, "Your changes are saved")
