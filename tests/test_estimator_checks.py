from sklearn.utils.estimator_checks import parametrize_with_checks

from skmixture import KSpikeMixtureEstimator, L1SphericalBasis, SnapshotMixtureEstimator


def expected_failures(estimator):
    if not hasattr(estimator, "predict_proba"):
        return {}
    reason = "scikit-learn takes anything with predict_proba for a classifier"
    return {
        "check_estimator_sparse_array": reason,
        "check_estimator_sparse_matrix": reason,
    }


@parametrize_with_checks(
    [
        L1SphericalBasis(),
        SnapshotMixtureEstimator(),
        SnapshotMixtureEstimator(3, solver="projection"),
        SnapshotMixtureEstimator(2, learning_method="online", aperture=5),
        KSpikeMixtureEstimator(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
