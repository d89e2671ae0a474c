// Reads a line of (duration, weight, due) triples for each instance, and writes the jobs' order.
#include <stdio.h>

enum { JOBS = 40 };

double priority(double duration, double weight, double slack);

int main(void) {
    for (;;) {
        double duration[JOBS], weight[JOBS], due[JOBS], now = 0;
        int done[JOBS] = {0};
        for (int j = 0; j < JOBS; j++)
            if (scanf("%lf %lf %lf", &duration[j], &weight[j], &due[j]) != 3) return 0;
        for (int step = 0; step < JOBS; step++) {
            int next = -1;
            double highest = 0;
            for (int j = 0; j < JOBS; j++) {
                if (done[j]) continue;
                double p = priority(duration[j], weight[j], due[j] - now - duration[j]);
                if (next < 0 || p > highest) next = j, highest = p;
            }
            done[next] = 1;
            now += duration[next];
            printf("%d%c", next, step < JOBS - 1 ? ' ' : '\n');
        }
    }
}
