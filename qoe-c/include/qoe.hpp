// qoe for C++20: a run that ends with its scope, vectors that may grow, and exceptions for failures.
// All of <qoe.h> can be used beside it. docs/c.md shows its use.
#ifndef QOE_HPP
#define QOE_HPP

#include <complex>
#include <cstdlib>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <ostream>
#include <span>
#include <stdexcept>
#include <streambuf>
#include <string>
#include <type_traits>
#include <vector>

#include "qoe.h"

namespace qoe {

/// A failure. The run tells of it when it ends.
class Error : public std::runtime_error {
  public:
    Error() : std::runtime_error(qoe_error() != nullptr ? qoe_error() : "qoe has failed") {}
};

namespace detail {

inline int check(int result) {
    if (result < 0) {
        throw Error();
    }
    return result;
}

template <class T> constexpr qoe_type type_of() {
    if constexpr (std::is_integral_v<T> && sizeof(T) <= sizeof(int64_t)) {
        constexpr int width = int{sizeof(T) > 1} + int{sizeof(T) > 2} + int{sizeof(T) > 4};
        return static_cast<qoe_type>((std::is_signed_v<T> ? QOE_I8 : QOE_U8) + width);
    } else if constexpr (std::is_same_v<T, float>) {
        return QOE_F32;
    } else if constexpr (std::is_same_v<T, double>) {
        return QOE_F64;
    } else if constexpr (std::is_same_v<T, std::complex<float>>) {
        return QOE_COMPLEX_F32;
    } else if constexpr (std::is_same_v<T, std::complex<double>>) {
        return QOE_COMPLEX_F64;
    } else {
        return QOE_BYTES;
    }
}

/// An element that is no number is saved as a row of bytes.
template <class T> void protect(const std::string &name, std::span<T> elements) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_const_v<T>,
                  "qoe saves plain bytes; protect each member that holds memory by itself");
    const size_t shape[] = {elements.size(), sizeof(T)};
    check(qoe_protect_array(name.c_str(), elements.data(), type_of<T>() == QOE_BYTES ? 2 : 1, shape,
                            type_of<T>(), QOE_ROW_MAJOR));
}

/// Has no buffer, in which a checkpoint would miss rows.
class Unbuffered : public std::streambuf {
  public:
    explicit Unbuffered(const std::string &path) : file_(qoe_output(path.c_str())) {
        check(qoe_error() == nullptr ? 0 : -1);
    }

  protected:
    std::streamsize xsputn(const char *text, std::streamsize count) override {
        return static_cast<std::streamsize>(fwrite(text, 1, static_cast<size_t>(count), file_.get()));
    }

    int_type overflow(int_type letter) override {
        return letter == traits_type::eof() ? traits_type::not_eof(letter) : fputc(letter, file_.get());
    }

  private:
    struct Close {
        // A failure is remembered.
        void operator()(FILE *file) const { (void)fclose(file); }
    };
    std::unique_ptr<FILE, Close> file_;
};

} // namespace detail

/// A file that goes back with the state, in the place of a std::ofstream.
class Output : private detail::Unbuffered, public std::ostream {
  public:
    explicit Output(const std::string &path) : Unbuffered(path), std::ostream(this) {}
    using std::ostream::getloc;
    using std::ostream::imbue;
};

/// Units of a domain, until it is destroyed. It is null if they were refused.
using Grant = std::unique_ptr<qoe_grant, decltype([](qoe_grant *grant) { qoe_release(grant); })>;

/// The one run of a process, which finishes with its scope, or fails if an exception leaves that. What it
/// protects must live until its last safe point.
class Run {
  public:
    Run(int argc, char *const *argv) {
        if (qoe_start(argc, argv) < 0) {
            // Nothing has gone wrong if an earlier try of the same batch job has finished this step.
            if (qoe_finish() == 0) {
                std::exit(0);
            }
            throw Error();
        }
    }

    /// Takes over a run that has been started, as by qoe_start_mpi.
    Run() = default;

    Run(const Run &) = delete;
    Run &operator=(const Run &) = delete;

    ~Run() {
        if (std::uncaught_exceptions() > exceptions_ && !has_finished_) {
            qoe_fail("an exception has left the run");
        }
        qoe_finish();
    }

    /// A number, or any other value of plain bytes, such as a std::mt19937 or a std::array.
    template <class T> void protect(const std::string &name, T &value) {
        detail::protect(name, std::span<T>(&value, 1));
    }

    /// Memory that stays where it is. The same name again follows it if it has moved.
    template <class T, size_t Extent> void protect(const std::string &name, std::span<T, Extent> elements) {
        detail::protect(name, std::span<T>(elements));
    }

    /// A vector that may grow, shrink or be swapped. It takes the saved size when the run resumes.
    template <class T, class Allocator>
    void protect(const std::string &name, std::vector<T, Allocator> &elements) {
        vectors_[name] = [name, &elements](bool is_resuming) {
            size_t shape[] = {elements.size(), sizeof(T)};
            if (is_resuming) {
                const int dimensions = detail::type_of<T>() == QOE_BYTES ? 2 : 1;
                detail::check(qoe_saved_shape(name.c_str(), dimensions, shape));
                elements.resize(shape[0]);
            }
            detail::protect(name, std::span<T>(elements));
        };
        vectors_[name](false);
    }

    /// Says whether it has filled what is protected from a checkpoint.
    bool resume() {
        follow_vectors(true);
        return detail::check(qoe_resume()) == 1;
    }

    /// Saves if that is due, and says whether the program may go on.
    [[nodiscard]] bool safepoint() {
        if (qoe_due() != 0) {
            follow_vectors(false);
        }
        return detail::check(qoe_safepoint()) == QOE_GO;
    }

    /// Gives the exit status.
    [[nodiscard]] int finish() {
        has_finished_ = true;
        return qoe_finish();
    }

  private:
    void follow_vectors(bool is_resuming) {
        for (const auto &[name, follow] : vectors_) {
            follow(is_resuming);
        }
    }

    std::map<std::string, std::function<void(bool)>> vectors_;
    int exceptions_ = std::uncaught_exceptions();
    bool has_finished_ = false;
};

/// Runs `program`, which takes a Run, and gives the exit status. Any exception fails the run with its
/// message.
template <class Program> int run(int argc, char *const *argv, Program &&program) {
    if (qoe_start(argc, argv) < 0) {
        return qoe_finish();
    }
    Run run;
    try {
        std::forward<Program>(program)(run);
    } catch (const std::exception &error) {
        qoe_fail(error.what());
    }
    return run.finish();
}

} // namespace qoe

#endif
