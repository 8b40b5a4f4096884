"""Every agent's settings. No torch here, so that a study is checked and planned quickly."""
