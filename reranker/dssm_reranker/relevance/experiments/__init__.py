"""Plans and analyses online experiments."""
