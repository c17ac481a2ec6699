"""What the browser tests share."""

from playwright.async_api import expect

expect.set_options(timeout=30_000)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def sign_in(page, link):
    await page.goto(link)
    await page.get_by_label("Your name").fill("Ann")
    await press(page, "Sign in")
    await expect(page.get_by_role("button", name="Sign out Ann")).to_be_visible()
    await page.wait_for_load_state()
