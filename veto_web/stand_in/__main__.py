"""How the local stack starts the stand-in."""

import argparse

from veto_web.stand_in.server import serve

parser = argparse.ArgumentParser(prog="python -m veto_web.stand_in")
parser.add_argument("--fd", type=int, required=True, help="an inherited, listening socket")
serve(parser.parse_args().fd)
