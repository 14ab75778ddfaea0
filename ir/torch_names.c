/* The names in PyTorch that are within a slip of the finger of another. */
#include "ir/torch_names.h"

#include <string.h>

const char *operation_hint(const struct suggestion *suggestion, struct arena *arena)
{
    static const char names[] =
        " acos acosh adaptive_avg_pool1d adaptive_avg_pool3d adaptive_max_pool1d "
        "adaptive_max_pool2d adaptive_max_pool3d addmm addr all amin aminmax any argmax argmin "
        "asin asinh atan atan2 atanh avg_pool1d avg_pool3d bilinear bmm ceil celu clamp_max "
        "clamp_min conv3d conv_transpose1d conv_transpose2d conv_transpose3d cos cosh cummax "
        "cummin cumprod cumsum det diag diff dist dot erf erfc erfinv exp2 expm1 flip floor fmax "
        "fmin fmod fold full glu hardtanh le log10 log1p log2 log_softmax logit logsigmoid "
        "lp_pool1d "
        "lp_pool2d max_pool1d max_pool3d max_unpool1d max_unpool2d median mish mm mode mv nanmean "
        "nansum ne pixel_unshuffle prelu prod relu6 roll round rrelu rsub selu sgn sign sin sinc "
        "sinh softmin softsign sort std svd tan tile tril triu unflatten unfold var ";
    return strstr(names, arena_printf(arena, " %s ", suggestion->wanted))
               ? "; PyTorch has it, but anecc does not"
               : suggestion_hint(suggestion, arena);
}
