cmake_minimum_required(VERSION 3.18)
project(classifier LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Searched for by file, since not every ONNX Runtime distribution has a usable CMake package.
find_path(ORT_INCLUDE onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)
find_path(STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
find_path(EXIF_INCLUDE libexif/exif-data.h REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_path(JPEG_INCLUDE turbojpeg.h REQUIRED)
find_library(JPEG_LIBRARY turbojpeg REQUIRED)
find_path(LCMS_INCLUDE lcms2.h REQUIRED)
find_library(LCMS_LIBRARY lcms2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

add_library(classifier STATIC classifier.cpp decode.cpp digit.cpp image.cpp paper.cpp sessions.cpp)
target_compile_features(classifier PUBLIC cxx_std_17)
target_include_directories(classifier PUBLIC .)
target_include_directories(classifier SYSTEM PUBLIC ${ORT_INCLUDE} PRIVATE ${STB_INCLUDE} ${EXIF_INCLUDE} ${JPEG_INCLUDE} ${LCMS_INCLUDE})
target_link_libraries(classifier PUBLIC ${ORT_LIBRARY} nlohmann_json::nlohmann_json PRIVATE ${EXIF_LIBRARY} ${JPEG_LIBRARY} ${LCMS_LIBRARY})
# conda's build needs the newer C++ library that lies beside it.
get_filename_component(ORT_FOLDER ${ORT_LIBRARY} DIRECTORY)
target_link_directories(classifier PUBLIC ${ORT_FOLDER})

add_executable(classify main.cpp)
target_link_libraries(classify PRIVATE classifier)

enable_testing()
add_test(NAME self-test COMMAND classify ${CMAKE_CURRENT_SOURCE_DIR}/model.onnx --self-test)
