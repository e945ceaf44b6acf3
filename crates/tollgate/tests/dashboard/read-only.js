import assert from "node:assert/strict";
import { inBrowser, open, press, request, search, see, setting } from "./rig.js";

const user = "a-long-id-".repeat(20);
const admin = setting("ADMIN_URL");

for (const id of [1, 2, 3, 4, 5]) await request(`/cv/${id}`, { user });
const refused = await request(`/${"long".repeat(50)}`, { user });
for (const address of ["192.0.2.0/24", "203.0.113.200"]) {
  await fetch(`${admin}/v1/bans`, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${setting("ADMIN_TOKEN")}`,
      "Content-Type": "application/json",
    },
    body: JSON.stringify({ address }),
  });
}

await inBrowser(/status of 403/, async (page) => {
  // As a proxy that serves the dashboard under /gate/, and nothing else.
  await page.route("**", async (route) => {
    const url = route.request().url();
    if (!url.startsWith(`${admin}/gate/`)) return route.abort();
    await route.continue({ url: url.replace("/gate/", "/") });
  });
  await page.setViewportSize({ width: 360, height: 740 });
  await page.goto(`${admin}/gate/#token=${setting("READ_TOKEN")}`);
  await see(page, "Read-only");

  const inspect = async (/** @type {string} */ text) => {
    await see(page, text);
    const buttons = await page.locator("main button").allInnerTexts();
    assert.deepEqual(
      buttons.filter((label) => !["Filter", "Explain"].includes(label)),
      [],
    );
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, text);
  };
  await inspect("Latest refusals");
  await open(page, "Refusals");
  await inspect("Most recent");
  await search(page, refused.id);
  await inspect("Why this 429?");
  await search(page, user);
  await inspect("5 of 5");
  await search(page, "192.0.2.9");
  await inspect("192.0.2.0/24 is banned");
  await open(page, "Bans");
  await inspect("In force");
  assert.equal(await page.getByRole("cell").getByRole("link").first().innerText(), "203.0.113.200");
  await open(page, "Cases");
  await inspect("personal_data");
  await page.getByRole("cell").getByRole("link").first().click();
  await inspect("Evidence");
  await open(page, "Audit");
  await inspect("Case opened");
  await open(page, "Policy");
  await page.getByLabel("Path or URL").fill("/items");
  await press(page, "Explain");
  await inspect("2 such requests pass in a row");

  const status = await page.evaluate(async () => {
    const { token } = JSON.parse(Object.values(sessionStorage)[0]);
    const headers = { Authorization: `Bearer ${token}` };
    return (await fetch("v1/bans/192.0.2.0/24", { method: "DELETE", headers })).status;
  });
  assert.equal(status, 403);
});
