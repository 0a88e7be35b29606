from streamfit._kernel.arithmetic.double_double cimport Pairs
from streamfit._kernel.models.model cimport Model

cdef double expected_if_outlier(Model model, Pairs row, double w, double sigmas, double resolution) noexcept
