"""The parts of the `intent` judge: its reading of results, its trees and their training."""
