// A cluster of stars under gravity, into which new ones fall now and then. It writes its energy as it goes.
//
//     nbody [STARS [STEPS]]
#include <array>
#include <cmath>
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <qoe.hpp>
#include <random>
#include <string>
#include <vector>

namespace {

using Vector = std::array<double, 3>;

struct Star {
    Vector position;
    Vector velocity;
};

constexpr double time_step = 1e-3;
constexpr double softening = 1e-2;
constexpr int64_t steps_per_star = 50;

Star new_star(std::mt19937_64 &generator) {
    std::uniform_real_distribution<double> anywhere(-1.0, 1.0);
    return {{anywhere(generator), anywhere(generator), anywhere(generator)}, {}};
}

void advance(std::vector<Star> &stars) {
    const double mass = 1.0 / static_cast<double>(stars.size());
    for (Star &star : stars) {
        for (const Star &other : stars) {
            Vector way{};
            double square = softening;
            for (size_t axis = 0; axis < way.size(); axis++) {
                way[axis] = other.position[axis] - star.position[axis];
                square += way[axis] * way[axis];
            }
            for (size_t axis = 0; axis < way.size(); axis++) {
                star.velocity[axis] += time_step * mass * way[axis] / (square * std::sqrt(square));
            }
        }
    }
    for (Star &star : stars) {
        for (size_t axis = 0; axis < star.position.size(); axis++) {
            star.position[axis] += time_step * star.velocity[axis];
        }
    }
}

double kinetic_energy(const std::vector<Star> &stars) {
    double sum = 0.0;
    for (const Star &star : stars) {
        for (const double speed : star.velocity) {
            sum += speed * speed / 2;
        }
    }
    return sum / static_cast<double>(stars.size());
}

void simulate(qoe::Run &run, size_t first_stars, int64_t steps) {
    std::mt19937_64 generator(first_stars);
    std::vector<Star> stars;
    int64_t step = 0;
    while (stars.size() < first_stars) {
        stars.push_back(new_star(generator));
    }
    run.protect("generator", generator);
    run.protect("stars", stars);
    run.protect("step", step);

    qoe::Output rows("energy.csv");
    rows << std::setprecision(17) << "step,stars,kinetic energy\n";
    run.resume();
    qoe_set_total(steps);
    while (step < steps) {
        advance(stars);
        if (++step % steps_per_star == 0) {
            stars.push_back(new_star(generator));
        }
        rows << step << ',' << stars.size() << ',' << kinetic_energy(stars) << '\n';
        qoe_progress(1);
        if (!run.safepoint()) {
            return;
        }
    }
    std::cout << std::setprecision(17) << stars.size() << " stars, energy " << kinetic_energy(stars) << '\n';
}

} // namespace

int main(int argc, char **argv) {
    return qoe::run(argc, argv, [&](qoe::Run &run) {
        simulate(run, argc > 1 ? std::stoul(argv[1]) : 500, argc > 2 ? std::stoll(argv[2]) : 20000);
    });
}
