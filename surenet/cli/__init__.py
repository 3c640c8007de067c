def main(argv):
    from surenet.training.config import parse_overrides
    from surenet.training.loop import train

    train(argv[1], **parse_overrides(argv[2:]))
