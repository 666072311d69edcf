"""The hyperparameters of the weighted method."""

from dataclasses import dataclass

WEIGHT_SCALE = 256  # fixed-point units in a weight of 1
MAX_WEIGHT = 2**14  # in those units


@dataclass(frozen=True, slots=True)
class WeightingParameters:
    """Margins are log odds in favor of a sample's label. A pseudocount is added to an observed count."""

    # Scoring
    independent_token_count: int = 16  # a message with up to this many known tokens is not discounted

    # The weight of one sample
    has_uniform_weights: bool = False  # for ablations: every target weight is 1
    learning_rate: float = 10.0  # at `reference_message_count` messages
    learning_rate_exponent: float = 0.08  # of the message count
    reference_message_count: int = 1000
    message_pseudocount: int = 20
    loss_margin: float = 3.3  # at which the loss gradient is 1/2
    min_loss_gradient: float = 0.03  # below it the weight is 0, which keeps the vocabulary small
    length_exponent: float = 0.25  # of the token count, which divides the weight
    token_pseudocount: int = 10  # limits the weight of the shortest messages
    class_weight_exponent: float = 0.25
    scarce_ham_class_weight: float = 1.5  # two spam per ham; above it ham gets a further multiplier

    # Fitting
    first_pass_scale: float = 0.45  # at full weight, the first few samples would dominate
    second_pass_step: float = 0.75  # from the first weight toward the leave-one-out target weight
    # Mini-batches halve the time. A sample is scored without the others of its batch.
    batch_fraction: float = 0.02  # of the samples that are already counted
    max_batch_size: int = 100

    # Corrections
    ham_per_correction: int = 40  # good messages that a user receives, and does not train, per correction
    max_selection_bias: float = 3.0
    explicit_margin: float = 4.5  # that an explicit correction must reach: past the default spam threshold
    max_related_corrections: int = 100  # the latest, which are refitted along with a doubted one
    enforcement_round_count: int = 2  # boosting one correction can undo another
    min_boost_gain: float = 0.001  # in margin; a model of one class gains nothing
    boost_factor: float = 1.3  # a larger step overshoots, which overfits a mistaken correction
    max_boost_steps: int = 20
    min_boosted_weight: int = 16  # in fixed-point units

    # Label noise
    initial_noise_rate: float = 0.01  # until there are margins to estimate it from
    min_noise_rate: float = 0.002
    max_noise_rate: float = 0.1
    noise_pseudocount: int = 100  # samples at `min_noise_rate`, which stabilize a small model's estimate
    max_suspect_margin: float = 3.0  # a sample at or above it does not count as noise
    noise_iteration_count: int = 10
    # Per class. Low confidence reinforces itself, so a smaller model could discount a whole class.
    min_messages_for_confidence: int = 20

    # Scopes
    public_pseudocount: int = 3  # with n other samples, the public corpus counts sqrt(3 / (3 + n))
    site_multiplier: float = 1.5  # on top of the public corpus, whose tokens add to the length discount
    user_multiplier: float = (
        2.5  # in a user's own counts; it falls to 1 as their mail outgrows the shared mail
    )

    # A user's samples in the shared counts
    shared_multiplier: float = 0.3
    max_shared_samples: int = 150  # the newest of each class, which bounds the time of a correction
    max_influence: float = 2.6  # in log odds, on the user's own mail; ln 20 leaves room for other mail
    max_dilution: float = 1.5  # of a sample's log odds, by the tokens that it makes known
    influence_target: float = 0.8  # the fraction of that limit at which shrinking aims
    min_shrink_factor: float = 0.3
    individual_shrink_count: int = 6  # rounds, after which all of the user's weights shrink together


DEFAULT_PARAMETERS = WeightingParameters()
