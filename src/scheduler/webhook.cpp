#include "scheduler/webhook.h"

#include <openssl/evp.h>

namespace tranche::scheduler {
namespace {

using kube::at;
using kube::Json;
using kube::textAt;

std::string base64(const std::string& text) {
  std::string encoded(text.size() / 3 * 4 + 5, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(text.data()),
                                 static_cast<int>(text.size())));
  return encoded;
}

}  // namespace

http::Response Webhook::mutate(const std::string& body) const {
  return review("webhook", body, [this](const Json& request, Json& pod) {
    return textAt(request, "operation") == "CREATE"
               ? admit(pod, textAt(request, "namespace"), settings_, config_, allowance_)
               : Admission{};
  });
}

http::Response Webhook::validate(const std::string& body) const {
  return review("guard", body, [this](const Json& request, const Json& pod) {
    return guard(pod, at(request, "oldObject"), textAt(request, "userInfo", "username"), settings_,
                 config_);
  });
}

http::Response Webhook::review(const char* verb, const std::string& body,
                               const Judge& judge) const {
  const Result<Json> review = kube::parseJson(body);
  if (!review || textAt(*review, "request", "uid").empty()) {
    requests_.refused(verb, "BadRequest");
    return {400, std::string(review ? "not an AdmissionReview" : review.error().message()) + "\n"};
  }
  const Json& request = at(*review, "request");
  const Json& original = at(request, "object");
  Json pod = original;
  Admission admission;
  try {
    if (textAt(request, "kind", "kind") == "Pod" && pod.is_object()) {
      admission = judge(request, pod);
    }
  } catch (const Json::exception&) {
    admission = {"the pod has a field of the wrong type", "InvalidPod"};
  }
  Json response{{"uid", at(request, "uid")}, {"allowed", admission.denial.empty()}};
  if (!admission.denial.empty()) {
    requests_.refused(verb, admission.reason);
    response["status"] = {{"code", 403}, {"message", admission.denial}};
  } else if (pod != original) {
    response["patchType"] = "JSONPatch";
    response["patch"] = base64(kube::toText(Json::diff(original, pod)));
  }
  if (!admission.warnings.empty()) {
    response["warnings"] = admission.warnings;
  }
  return {200,
          kube::toText({{"apiVersion", at(*review, "apiVersion")},
                        {"kind", "AdmissionReview"},
                        {"response", response}}),
          "application/json"};
}

}  // namespace tranche::scheduler
