"""How fast and how well does a child of Zoph and Le's train? 50 epochs at their rate and weight decay.

python -m benchmarks.paper cifar10 random
"""

import time

from benchmarks.children import command_line, random_genotype, train_child, trainers
from benchmarks.speed import matrix_rate, operations
from nasflow.spec import Training

V1 = (
    "3x3x36|3x3x48(1)|3x3x36(1,2)|5x5x36(1,2,3)|3x7x48(3,4)|7x7x48(2,3,4,5)|7x7x48(2,3,4,5,6)|7x3x36(1,6,7)|"
    "7x1x36(1,5,6,8)|7x7x36(1,3,4,5,6,7,8,9)|5x7x36(1,2,5,6,7,8,9,10)|7x7x48(1,2,3,4,6,11)|"
    "7x5x48(1,3,6,7,8,9,10,11,12)|7x5x48(3,7,12,13)|7x5x48(2,7,11,12,13,14)"
)


def main(arguments: list[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("network", choices=["random", "v1"], help="a random child, or the published network")
    parser.add_argument("--epochs", type=int, default=50)
    options = parser.parse_args(arguments)
    trainer = trainers(options.source)["macro"]
    genotype = V1 if options.network == "v1" else random_genotype(trainer.space, 0)
    settings = Training(epochs=options.epochs, lr=0.1, weight_decay=1e-4, best_of_last=5)
    rate = matrix_rate(trainer.device)
    started = time.perf_counter()
    result = train_child(trainer, genotype, settings)
    seconds = time.perf_counter() - started
    print(f"{genotype}: {result.params:,} parameters, validation accuracy {result.score:.2%}")
    share = operations(trainer, genotype, settings) / seconds / rate
    print(f"{seconds:.1f} s, of which {result.train_seconds:.1f} s in epochs; {share:.1%} of the matrix rate")


if __name__ == "__main__":
    main()
