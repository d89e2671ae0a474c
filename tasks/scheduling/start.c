#include <math.h>

// EVOLVE-BLOCK-START
double priority(double duration, double weight, double slack) {
    return -slack;
}
// EVOLVE-BLOCK-END
