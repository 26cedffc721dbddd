// Saves into a Hugging Face cache. tests/hub does so with caches that the hub's library wrote.
#include "tests/support/support.h"

namespace loadcombine {
namespace {

class SavingIntoAHubCache : public testing::Test {
 protected:
  SavingIntoAHubCache() {
    for (const char* path : {"models--a/blobs/1", "models--a/refs/main", "models--a/.no_exist/c/x",
                             "models--a/snapshots/copied/sub/w", "models--a/snapshots/linked/own",
                             "blobs/ab/shared", "renamed/blobs/1", "other/blobs/1"}) {
      std::filesystem::create_directories((cache_.path() / path).parent_path());
      cache_.Write(path, "old");
    }
    Link("models--a/snapshots/linked/sub/w", "models--a/blobs/1");
    Link("renamed/snapshots/c/w", "renamed/blobs/1");
    Link("shortcut", "models--a/snapshots/linked/sub/w");
  }

  void Link(const std::string& from, const std::string& to) const {
    std::filesystem::create_directories((cache_.path() / from).parent_path());
    std::filesystem::create_symlink(cache_ / to, cache_ / from);
  }

  absl::Status SaveTo(const std::string& path) {
    const std::vector<Value> values = {FloatTensor({1})};
    const auto warn = [&](const std::string&) {
      ++warnings_;
      return absl::OkStatus();
    };
    return Save(RefsTo(values), cache_ / path, {.sync = false, .warn = warn});
  }

  TempFolder cache_;
  int warnings_ = 0;
};

TEST_F(SavingIntoAHubCache, NeverChangesAFileOfTheHubs) {
  for (const char* path : {"models--a/blobs/1", "models--a/refs/main", "models--a/.no_exist/c/x",
                           "models--a/snapshots/copied/sub/w", "models--a/snapshots/linked/sub/w",
                           "blobs/ab/shared", "renamed/snapshots/c/w", "shortcut"}) {
    EXPECT_TRUE(Fails(SaveTo(path), Code::kInvalidArgument, {"Hugging Face cache"})) << path;
    EXPECT_EQ(cache_.Read(path), "old");
  }
}

TEST_F(SavingIntoAHubCache, WarnsOfTheUsersOwnFileInASnapshot) {
  ASSERT_OK(SaveTo("models--a/snapshots/copied/new"));
  ASSERT_OK(SaveTo("models--a/snapshots/linked/own"));
  EXPECT_EQ(warnings_, 2);
  ASSERT_OK(SaveFloats(cache_ / "models--a/snapshots/linked/unwatched", {1}));
}

TEST_F(SavingIntoAHubCache, TakesNoOtherFolderForOne) {
  ASSERT_OK(SaveTo("other/blobs/1"));
  ASSERT_OK(SaveTo("models--a/notes/new"));
  EXPECT_EQ(warnings_, 0);
  EXPECT_EQ(cache_.Read("other/blobs/1"), FloatRecord({1}));
}

}  // namespace
}  // namespace loadcombine
