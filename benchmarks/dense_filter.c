/* A cart-pole's extended Kalman filter as it is written by hand: dense matrices, and a Jacobian worked out on
 * paper. The state is x, theta, dx, dtheta and the pole's mass. It steps by the midpoint rule, as Rigloop's
 * does, and takes the cheapest transition matrix, I + A dt. benchmarks/estimation.py writes model.h. */
#include <math.h>
#include <string.h>

#include "model.h"

#define N 5
#define M 2

static inline void multiply(const float *a, const float *b, float *c, int rows, int inner, int columns)
{
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            float sum = a[i * inner] * b[j];
            for (int k = 1; k < inner; k++)
                sum += a[i * inner + k] * b[k * columns + j];
            c[i * columns + j] = sum;
        }
}

static inline void transpose(const float *a, float *b, int rows, int columns)
{
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++)
            b[j * rows + i] = a[i * columns + j];
}

/* With `a`, also the rows of the Jacobian for the two accelerations. */
static inline void derivative(const float *x, float force, float *rate, float *a)
{
    const float s = sinf(x[1]), c = cosf(x[1]), w = x[3], m = x[4];
    const float per_mass = 1 / (CART_KG + m * s * s), per_pole = 1 / (m * LENGTH_M);
    const float swing = LENGTH_M * w * w + GRAVITY * c, drag = POLE_FRICTION / LENGTH_M * w;
    const float ddx = (force - CART_FRICTION * x[2] + m * s * swing + c * drag) * per_mass;
    rate[0] = x[2];
    rate[1] = w;
    rate[2] = ddx;
    rate[3] = -(c * ddx + GRAVITY * s) * (1 / LENGTH_M) - drag * per_pole;
    if (!a)
        return;
    a[1] = (m * (c * swing - GRAVITY * s * s) - s * drag - 2 * m * s * c * ddx) * per_mass;
    a[2] = -CART_FRICTION * per_mass;
    a[3] = (2 * LENGTH_M * m * s * w + POLE_FRICTION / LENGTH_M * c) * per_mass;
    a[4] = (s * swing - s * s * ddx) * per_mass;
    a[N + 1] = -(c * a[1] - s * ddx + GRAVITY * c) * (1 / LENGTH_M);
    a[N + 2] = -c * a[2] * (1 / LENGTH_M);
    a[N + 3] = -c * a[3] * (1 / LENGTH_M) - POLE_FRICTION / LENGTH_M * per_pole;
    a[N + 4] = -c * a[4] * (1 / LENGTH_M) + drag * per_pole * per_pole * LENGTH_M;
}

void model_reset(model_state *s)
{
    static const model_state first = {START, START_COVARIANCE};
    *s = first;
}

uint8_t model_step(model_state *s, const float *in, float *out)
{
    static const float h[M * N] = {1, 0, 0, 0, 0, 0, 1, 0, 0, 0}, q[N * N] = PROCESS, r[M * M] = SENSORS;
    float f[N * N] = {0}, ft[N * N], work[N * N], kh[N * N], ht[N * M], pht[N * M], k[N * M], e[M * M];
    float rate[4], middle[N], *x = s->x, *p = s->p;

    float friction = x[2] * (CART_KG + x[4]) * (1 / 0.03f);
    friction = friction > DRY_FRICTION ? DRY_FRICTION : friction < -DRY_FRICTION ? -DRY_FRICTION : friction;
    derivative(x, in[2] - friction, rate, f + 2 * N);
    memcpy(middle, x, sizeof middle);
    for (int i = 0; i < 4; i++)
        middle[i] += DT_S / 2 * rate[i];
    derivative(middle, in[2] - friction, rate, 0);
    for (int i = 0; i < 4; i++)
        x[i] += DT_S * rate[i];
    f[2] = f[N + 3] = 1;
    for (int i = 0; i < N * N; i++)
        f[i] = f[i] * DT_S + (i % (N + 1) == 0);

    multiply(f, p, work, N, N, N);
    transpose(f, ft, N, N);
    multiply(work, ft, p, N, N, N);
    for (int i = 0; i < N * N; i++)
        p[i] += q[i];

    transpose(h, ht, M, N);
    multiply(p, ht, pht, N, N, M);
    multiply(h, pht, e, M, N, M);
    for (int i = 0; i < M * M; i++)
        e[i] += r[i];
    const float scale = 1 / (e[0] * e[3] - e[1] * e[2]);
    const float inverse[M * M] = {e[3] * scale, -e[1] * scale, -e[2] * scale, e[0] * scale};
    multiply(pht, inverse, k, N, M, M);
    const float innovation[M] = {in[0] - x[0], in[1] - x[1]};
    for (int i = 0; i < N; i++)
        out[i] = x[i] += k[i * M] * innovation[0] + k[i * M + 1] * innovation[1];

    multiply(k, h, kh, N, M, N);
    for (int i = 0; i < N * N; i++)
        kh[i] = (i % (N + 1) == 0) - kh[i];
    multiply(kh, p, work, N, N, N);
#if JOSEPH /* (I - K H) P (I - K H)' + K R K', which is what lasts in single precision */
    transpose(kh, ft, N, N);
    multiply(work, ft, p, N, N, N);
    multiply(k, r, pht, N, M, M);
    transpose(k, ht, N, M);
    multiply(pht, ht, work, N, M, N);
    for (int i = 0; i < N * N; i++)
        p[i] += work[i];
#else
    for (int i = 0; i < N; i++)
        for (int j = 0; j <= i; j++)
            p[i * N + j] = p[j * N + i] = 0.5f * (work[i * N + j] + work[j * N + i]);
#endif
    return 0;
}
