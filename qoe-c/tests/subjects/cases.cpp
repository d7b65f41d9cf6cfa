// Vectors that grow and are swapped, beside a span and an output. With an argument, a scope holds the run.
#include <array>
#include <iostream>
#include <qoe.hpp>

#include "blows.h"

namespace {

struct Pair {
    int32_t step;
    float half;
};

void work(qoe::Run &run, bool throws) {
    std::vector<int64_t> sums{0};
    std::vector<Pair> pairs;
    std::array<std::complex<float>, 2> waves{};
    int32_t step = 0;
    run.protect("sums", sums);
    run.protect("pairs", pairs);
    run.protect("waves", std::span(waves));
    run.protect("step", step);
    qoe::Output rows("early.txt");
    rows << "before the resume" << std::endl;
    run.resume();
    for (strike(step); run.safepoint() && step < 40; strike(step)) {
        std::vector<int64_t> longer = sums;
        longer.push_back(sums.back() + ++step);
        sums.swap(longer);
        pairs.push_back({step, 0.5F});
        waves[1] += 1;
        rows << sums.back() << '\n';
        if (throws && step == 30) {
            throw std::range_error("the sum is too large");
        }
    }
    const qoe::Grant grant(qoe_consume(qoe_declare_domain("seats", 1), 1));
    std::cout << sums.size() << ' ' << pairs.at(0).step << ' ' << waves[1] << ' ' << (grant != nullptr)
              << '\n';
}

} // namespace

int main(int argc, char **argv) {
    if (argc == 1) {
        return qoe::run(argc, argv, [](qoe::Run &run) { work(run, getenv("QOE_TEST_THROW") != nullptr); });
    }
    // Whatever this returns, the status is the run's.
    try {
        qoe::Run run(argc, argv);
        work(run, getenv("QOE_TEST_THROW") != nullptr);
    } catch (const std::exception &error) {
        std::cout << "caught: " << error.what() << '\n';
    }
    return 0;
}
