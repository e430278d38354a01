"""The viewer, in Chromium. This is a package so that the browser is shared by these tests, and by no others."""
