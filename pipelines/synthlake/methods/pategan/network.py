"""PATE-GAN's teachers and training loop."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from synthlake.contract import Training, Weights
from synthlake.methods.pategan.options import Options
from synthlake.nn.distributed import all_reduce
from synthlake.nn.generator import LATENT_DIM, Generator
from synthlake.nn.loading import NoiseBuffer, on_device
from synthlake.nn.one_hot import Dataset, OneHotSpace
from synthlake.nn.optim import AdamW, MovingAverage
from synthlake.nn.shallow import ShallowDiscriminator
from synthlake.privacy.training import VoteNoise

# A quick student whose old labels decay, against a slower generator that averages their noise.
STUDENT_LR, STUDENT_DECAY, GENERATOR_LR = 1e-2, 1, 3e-3
STUDENT_HIDDEN, GENERATOR_BATCH = 64, 256  # small, as a round has few labels to learn from
STEPS_PER_ROUND = 3  # of the student and of the generator, which reuse labels at no privacy cost
AVERAGED_PART = 8  # the saved weights are a mean over about the last eighth of the rounds
FAKE_ROWS = 1536  # of a class in a round: what the teachers compare their real rows with
BLOCK_ROWS = 8192  # made one-hot at a time, which bounds memory
LABEL_GAIN = 3  # votes lean only a little either way, so the soft labels magnify them
VARIANCE_FLOOR = 0.02  # keeps a code that the fakes hardly ever have from deciding every vote
COVERAGE_WEIGHT = 0.02  # enough to keep a code alive, and small beside the student's score
CONTROL_ROWS = (0.5, 8)  # limits on a control teacher's mean rows, so that there are many of them


class Teachers:
    """An ensemble of linear discriminators. Each is held as the mean of its own rows."""

    def __init__(self, means: Tensor) -> None:
        self.means = means

    @staticmethod
    def of_class(
        data: Dataset, units: np.ndarray, class_: int, count: int, ranks: int
    ) -> "Teachers":
        """Partition a class's rows among `count` teachers, given each row's unit.

        A unit's rows of the class all go to one teacher, drawn once and in secret. So adding or
        removing a unit changes one teacher.
        """
        index = torch.nonzero(data.classes == class_)[:, 0]
        teacher_of_unit = VoteNoise.teachers(units.max(initial=0) + 1, count)
        teacher_of_row = on_device(teacher_of_unit[units], index.device)[index]
        sums = torch.zeros(count, data.space.width, device=index.device)
        blocks = zip(index.split(BLOCK_ROWS), teacher_of_row.split(BLOCK_ROWS), strict=True)
        for rows, teachers in blocks:
            sums.index_add_(0, teachers, data[rows])
        sums = all_reduce(sums, ranks)
        sizes = all_reduce(torch.bincount(teacher_of_row, minlength=count), ranks)
        return Teachers(sums[sizes > 0] / sizes[sizes > 0, None])  # one with no row abstains

    def vote(self, queries: Tensor, fakes: Tensor) -> Tensor:
        """Per query, half of (votes for real − votes for fake). One unit moves it by at most 1.

        A teacher votes real if the query departs from the mean fake the way that its own rows do.
        """
        centre = fakes.mean(0)
        directions = (queries - centre) / (fakes.var(0) + VARIANCE_FLOOR).sqrt()
        at_centre = directions @ centre
        margins = torch.addmm(-at_centre[:, None], directions, self.means.T)
        return margins.sign_().sum(1) / 2


class ControlTeachers:
    """Votes are lopsided even when the fakes are perfect. Teachers of fakes show by how much."""

    def __init__(self, units_per_teacher: float, device: str) -> None:
        count = int(FAKE_ROWS / np.clip(units_per_teacher, *CONTROL_ROWS))
        drawn = torch.randint(count, (FAKE_ROWS,), device=device)
        _, self._teacher_of_row, self._sizes = drawn.unique(return_inverse=True, return_counts=True)

    def mean_vote(self, queries: Tensor, fakes: Tensor) -> Tensor:
        """Per query, the vote over the number of teachers. It reads no real row, so it is free."""
        sums = fakes.new_zeros(len(self._sizes), fakes.shape[1])
        sums.index_add_(0, self._teacher_of_row, fakes)
        return Teachers(sums / self._sizes[:, None]).vote(queries, fakes) / len(sums)


def train(
    options: Options,
    noise: VoteNoise,
    teacher_counts: np.ndarray,
    units_per_teacher: np.ndarray,
    run: Training,
) -> Weights:
    """Returns the generator's weights. The two arrays have an entry for each class.

    In each round the teachers vote on fake rows, the student learns from the noisy votes, and the
    generator learns from the student. Only the teachers see real rows.
    """
    generator = Generator(run.layout, options.hidden).to(run.device)
    space = generator.space
    student = ShallowDiscriminator(space, STUDENT_HIDDEN).to(run.device)
    data, units = Dataset(space, run.rows), run.rows.unit_numbers()
    teachers = [
        Teachers.of_class(data, units, class_, count, run.ranks)
        for class_, count in enumerate(teacher_counts)
    ]
    if run.rank:  # the teachers now hold all that is needed of the rows
        return {}
    controls = [ControlTeachers(size, run.device) for size in units_per_teacher]
    buffers = [
        NoiseBuffer(noise.draw(options.rounds, options.queries, class_), noise.add, run.device)
        for class_ in range(len(teachers))
    ]
    student_adam = AdamW(student.parameters(), STUDENT_LR, weight_decay=STUDENT_DECAY)
    generator_adam = AdamW(generator.parameters(), GENERATOR_LR)
    average = MovingAverage(generator, options.rounds / AVERAGED_PART)
    classes = torch.arange(space.classes, device=run.device).repeat_interleave(options.queries)

    # How many teachers are expected to have a row. The true number is private.
    voters = np.maximum(teacher_counts * -np.expm1(-units_per_teacher), 1).tolist()

    def noisy_labels(class_: int, queries: Tensor) -> Tensor:
        """PATE's noisy aggregation: how real each query of one class is, by the teachers' votes."""
        fakes = generator.fake(classes.new_full((FAKE_ROWS,), class_))
        noisy_votes = buffers[class_].release(teachers[class_].vote(queries, fakes))
        lean = noisy_votes / voters[class_] - controls[class_].mean_vote(queries, fakes)
        return (lean > 0 if options.votes == "majority" else 0.5 + LABEL_GAIN * lean).float()

    for _ in run.steps(options.rounds):
        with torch.no_grad():
            queries = generator.fake(classes)
            by_class = enumerate(queries.split(options.queries))
            labels = torch.cat([noisy_labels(class_, asked) for class_, asked in by_class])
        for _ in range(STEPS_PER_ROUND):
            scores = student(queries, classes)
            student_adam.minimise(binary_cross_entropy_with_logits(scores, labels))
        for _ in range(STEPS_PER_ROUND):
            generator_adam.minimise(_generator_loss(generator, student, run.device))
        average.update()
    return average.weights()


def _generator_loss(generator: Generator, student: ShallowDiscriminator, device: str) -> Tensor:
    space = generator.space
    classes = torch.randint(space.classes, (GENERATOR_BATCH,), device=device)
    latent = torch.randn(GENERATOR_BATCH, LATENT_DIM, device=device)
    probabilities, offsets = generator(latent, classes)
    score = student(space.straight_through(probabilities, offsets), classes).mean()
    return -score - COVERAGE_WEIGHT * _coverage(space, probabilities, classes)


def _coverage(space: OneHotSpace, probabilities: Tensor, classes: Tensor) -> Tensor:
    """Falls as a class drops a code. No query would then ask about it, so it would be lost."""
    hot = torch.eye(space.classes, device=probabilities.device)[classes]
    class_means = hot.T @ probabilities / hot.sum(0)[:, None].clamp(min=1)
    return (space.log_prior.exp() * (class_means + 1e-6).log()).sum(1).mean()
